"""Runs an artifact as the only operation of a JAX program.

JAX calls back with its stream and with the arguments, results and scratch memory as DLPack tensors,
and the artifact is queued on that stream. So nothing is copied or awaited, and JAX owns all the
memory: it orders the run among its own work, and frees or reuses an array only when that is safe.
"""

import contextlib
import functools
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import mlir

from hlod import _callbacks, _dlpack, _runtime, _storage
from hlod._errors import UnimplementedError
from hlod._jax_private import Lowered

_log = logging.getLogger("hlod")


def _pass_tokens(context: Any, ordered: frozenset[Any]) -> list[Any]:
    context.set_tokens_out(context.tokens_in)
    return []


# Gives a program ordered effects. JAX then starts it after the last one that had them has ended.
_order = Primitive("hlod_order")
_order.multiple_results = True
_order.def_effectful_abstract_eval(lambda ordered: ([], ordered))
mlir.register_lowering(_order, _pass_tokens)


class Executable:
    """An artifact for a function with the given types of leaves, loaded first on `gpu`."""

    def __init__(
        self,
        artifact: bytes,
        lowered: Lowered,
        parameters: Sequence[Any],
        results: Sequence[Any],
        gpu: int | None,
    ) -> None:
        self._artifact = artifact
        self._callbacks = lowered.callbacks
        self._has_effects = lowered.has_effects
        self._ordered_effects = frozenset(lowered.ordered_effects)
        self._results = results
        self._programs: dict[int | None, _runtime.Program] = {}
        program = self._program_on(gpu)

        stored_parameters = [_storage.stored_type(leaf) for leaf in parameters]
        stored_results = [_storage.stored_type(leaf) for leaf in results]
        _check_signature(program.parameters + program.results, stored_parameters + stored_results)
        # JAX promises less alignment than the scratch memory needs.
        scratch_bytes = program.scratch_bytes + _runtime.SCRATCH_ALIGNMENT
        self._outputs = [*stored_results, jax.ShapeDtypeStruct((scratch_bytes,), np.uint8)]
        self._aliases = {
            result.donor: index
            for index, result in enumerate(program.results)
            if result.donor is not None and stored_parameters[result.donor] == stored_results[index]
        }

    def stage(self, arguments: Sequence[Any]) -> list[Any]:
        """Adds a run to the program that JAX is tracing, and returns the leaves of its result."""
        if self._ordered_effects:
            _order.bind(ordered=self._ordered_effects)
        run = buffer_callback(
            self._run,
            self._outputs,
            has_side_effect=self._has_effects,
            input_output_aliases=self._aliases,
        )
        *results, _ = run(*map(_storage.to_stored, arguments))
        return list(map(_storage.from_stored, results, self._results))

    def _program_on(self, gpu: int | None) -> _runtime.Program:
        if gpu not in self._programs:
            program = _runtime.Program(_runtime.open_device(gpu), self._artifact)
            for target in _callbacks.TARGETS:
                program.set_handler(
                    target, functools.partial(_call_back, program.device, self._callbacks)
                )
            self._programs.setdefault(gpu, program)
        return self._programs[gpu]

    def _run(
        self, context: Any, outputs: Sequence[_dlpack.Exporter], *arguments: _dlpack.Exporter
    ) -> None:
        gpu = _dlpack.gpu_of(outputs[-1])
        program = self._program_on(gpu)
        *addresses, scratch = map(_dlpack.address_of, (*arguments, *outputs))
        if gpu is None:
            _emulate(program, addresses)
        else:
            scratch += -scratch % _runtime.SCRATCH_ALIGNMENT
            program.run(addresses, scratch, context.stream)
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("%s", program.path())


def _call_back(
    device: _runtime.Device,
    callbacks: Sequence[Callable[..., Any]],
    call: _runtime.Call,
    addresses: list[int],
    stream: int | None,
) -> None:
    _callbacks.invoke(
        callbacks[_callbacks.index_of(call)],
        call,
        addresses,
        fetch=functools.partial(device.copy_to_host, stream=stream),
        store=functools.partial(device.copy_to_device, stream=stream),
    )


def _check_signature(arrays: Sequence[_runtime.Array], types: Sequence[Any]) -> None:
    """JAX adds parameters and results of its own to a function that uses a Ref."""
    wanted = [(leaf.shape, math.prod(leaf.shape) * leaf.dtype.itemsize) for leaf in types]
    if [(array.dims, array.bytes) for array in arrays] != wanted:
        raise UnimplementedError(
            "the function reads or changes state beside its arguments and results",
            "pass the state in as an array, and return the new one",
        )


def _emulate(program: _runtime.Program, addresses: Sequence[int]) -> None:
    """Runs on copies in the emulator's own memory, which overlap as the originals do."""
    device = program.device
    sizes = (array.bytes for array in program.parameters + program.results)
    spans = list(zip(addresses, sizes, strict=True))
    with contextlib.ExitStack() as cleanup:

        def allocate(size: int) -> int:
            address = device.allocate(size)
            cleanup.callback(device.free, address)
            return address

        copies = {(address, size): allocate(size) for address, size in dict.fromkeys(spans)}
        for address, size in spans[: len(program.parameters)]:
            device.copy_to_device(copies[address, size], address, size)
        program.run([copies[span] for span in spans], allocate(program.scratch_bytes), None)
        for address, size in spans[len(program.parameters) :]:
            device.copy_to_host(address, copies[address, size], size)
