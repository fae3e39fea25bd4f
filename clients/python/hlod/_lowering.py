"""Turns a traced JAX function into a module, and has the daemon compile that."""

import contextlib
from typing import Any

import jax

from hlod import _callbacks, _jax_private, _storage
from hlod._client import Client, Compilation
from hlod._errors import InvalidArgumentError, LimitExceededError, UnimplementedError

_REFUSALS = (InvalidArgumentError, LimitExceededError, UnimplementedError)


class Lowering:
    """A function lowered for CUDA, whatever devices this machine has."""

    def __init__(self, traced: Any) -> None:
        for aval in (*traced.jaxpr.in_avals, *traced.jaxpr.out_avals):
            _check_type(aval)
        try:
            self.lowered = _jax_private.lower_for_cuda(traced)
        except (NotImplementedError, ValueError) as error:
            raise UnimplementedError(f"JAX cannot lower it for CUDA: {error}") from error
        # HLO gives the result of a transpose its operand's order, and JAX's arrays are row-major.
        ranks = enumerate(_storage.stored_type(aval).ndim for aval in traced.jaxpr.out_avals)
        self._result_layouts = {leaf: range(rank)[::-1] for leaf, rank in ranks if rank > 1}

    def compile(self, client: Client, **options: Any) -> Compilation:
        stage = self.lowered.stage
        options["handlers"] = _callbacks.TARGETS if self.lowered.callbacks else ()
        # JAX prints StableHLO ten times as fast as it makes a proto. But XLA's translation into one
        # knows every operation of its JAX, though no symbolic shapes.
        with contextlib.suppress(*_REFUSALS):
            return client.compile(stage.as_text(), **options)
        with contextlib.suppress(*_REFUSALS, jax.errors.JaxRuntimeError):
            proto = stage.compiler_ir("hlo").as_serialized_hlo_module_proto()
            return client.compile(proto, result_layouts=self._result_layouts, **options)
        try:
            # This time the error names the line of Python.
            return client.compile(stage.as_text(debug_info=True), **options)
        except InvalidArgumentError as error:
            if error.code == "invalid_params":
                raise
            # JAX has verified the module, so it is hlod that does not understand it.
            raise UnimplementedError(error.message, error.hint) from error


def _check_type(aval: Any) -> None:
    if not isinstance(aval, jax.core.ShapedArray):
        raise UnimplementedError(f"an argument or a result is a {aval}, which is not an array")
    if aval.sharding.mesh.size > 1:
        raise UnimplementedError(f"an array is spread over {aval.sharding.mesh.size} devices")
