"""JAX imports this when it starts its back ends. It does nothing unless hlod is asked for."""

import jax


def initialize() -> None:
    if "hlod" in (jax.config.jax_platforms or "").split(","):
        from hlod import _plugin

        _plugin.register()
