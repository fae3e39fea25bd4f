"""All that this package uses of JAX's private names."""

import dataclasses
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import callback, checkify, debugging
from jax._src.interpreters import mlir


@dataclasses.dataclass(frozen=True)
class Lowered:
    """A `jax.stages.Lowered`, and what JAX keeps beside its module."""

    stage: Any
    constants: Sequence[Any]  # Closed-over arrays that JAX has made the first parameters.
    callbacks: Sequence[Callable[..., Any]]  # By the `index` of their custom calls.
    ordered_effects: Sequence[Any]
    has_effects: bool


def lower_for_cuda(traced: Any) -> Lowered:
    """Lowers for CUDA, whatever devices this machine has."""
    stage = traced.lower(lowering_platforms=("cuda",), _private_parameters=_lowering_parameters())
    kept = stage._lowering.compile_args
    return Lowered(
        stage,
        constants=getattr(stage._lowering, "const_args", ()),
        callbacks=kept["host_callbacks"],
        ordered_effects=kept["ordered_effects"],
        has_effects=bool(kept["ordered_effects"] or kept["unordered_effects"]),
    )


@functools.cache
def _lowering_parameters() -> Any:
    """The rules for callbacks look up CUDA's backend, which they do not use, and fail without."""

    def without_backend(rule: Callable[..., Any]) -> Callable[..., Any]:
        def lower(context: Any, *operands: Any, **params: Any) -> Any:
            module = context.module_context.replace(backend=types.SimpleNamespace(platform="cuda"))
            inner = context.replace(module_context=module)
            results = rule(inner, *operands, **params)
            if inner.tokens_out is not None:
                context.set_tokens_out(inner.tokens_out)
            return results

        return lower

    rules = {
        callback.io_callback_p: callback.io_callback_lowering,
        callback.pure_callback_p: callback.pure_callback_lowering,
        checkify.check_p: checkify.check_lowering_rule,
        debugging.debug_callback_p: debugging.debug_callback_lowering,
        debugging.debug_print_p: debugging.debug_print_lowering_rule,
    }
    overrides: Any = tuple((primitive, without_backend(rule)) for primitive, rule in rules.items())
    return mlir.LoweringParameters(override_lowering_rules=overrides)
