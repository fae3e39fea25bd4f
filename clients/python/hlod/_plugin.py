"""Makes the PJRT plug-in JAX's back end. docs/jax.md is the guide."""

import os
from typing import NoReturn

from jax.extend.backend import register_backend_factory

from hlod import _installation

NAME = "hlod"


def register() -> None:
    try:
        _register()
    except Exception as error:
        failure = error

        # JAX only logs what is raised here, and then reports a back end that it does not know.
        def fail() -> NoReturn:
            raise failure

        register_backend_factory(NAME, fail, fail_quietly=False)


def _register() -> None:
    from hlod import _bytecode, _custom_calls, _jax_private

    options: dict[str, str | int] = {
        "daemon": str(_installation.program("hlod")),
        "converter": _bytecode.converter_address(),
    }
    if "CUDA_PATH" not in os.environ and (wheels := _installation.toolkit_wheels()):
        options["cuda_path"] = str(wheels)
    _jax_private.register_as_cuda(NAME, _installation.plugin_library(), options)
    _custom_calls.connect(_installation.plugin_library())
    _jax_private.assume_cudnn()
    _jax_private.do_without_cusparse()
