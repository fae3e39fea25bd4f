"""All that hlod uses of JAX and jaxlib beyond their public interfaces.

Any release is tried. One that has dropped or changed something here gives one error, which says so.
"""

import contextlib
import dataclasses
import functools
import importlib
import re
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from hlod._errors import UnavailableError

_TESTED = "0.10.2 and 0.12.2"


@contextlib.contextmanager
def _relying_on_jax() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        raise UnavailableError(
            f"hlod does not work with JAX {jax.__version__}: {error}",
            f"upgrade hlod, or install one of the releases that it is tested with: {_TESTED}",
        ) from error


def _private(module: str, name: str) -> Any:
    with _relying_on_jax():
        return getattr(importlib.import_module(module), name)


def register_as_cuda(name: str, library: Path, options: Mapping[str, str | int]) -> None:
    """Loads a PJRT plug-in, which takes the place of XLA's for CUDA, installed or not.

    Callbacks and DLPack look for the back end under that key, and callbacks need the CPU's too.
    """
    with _relying_on_jax():
        from jax._src import hardware_utils, xla_bridge

        xla_bridge.register_plugin(name, library_path=str(library), options=options)
        factories, aliases = xla_bridge._backend_factories, xla_bridge._alias_to_platforms
        ours = factories["cuda"] = dataclasses.replace(factories[name], experimental=False)
        # The plug-in says for itself if there is no GPU, and the emulator needs none.
        hardware_utils.has_visible_nvidia_gpu = lambda: True

        # Plug-ins are found in any order, and this is called after the last.
        def take_over(c_api: object) -> None:
            factories["cuda"] = ours
            aliases[name] = ["cuda"] if "cpu" in jax.config.jax_platforms else ["cuda", "cpu"]

        xla_bridge.register_plugin_callbacks(take_over)


def receive_ffi_registrations(
    add_handler: Callable[..., None], add_type: Callable[..., None]
) -> None:
    """Hands over what jax.ffi has been given for CUDA and will be.

    jaxlib serves only the first that asks. If that was XLA's plug-in, it keeps what it has had,
    of which only jaxlib's own handlers can be listed again.
    """
    with _relying_on_jax():
        from jax._src import lib
        from jaxlib import xla_client

        xla_client._custom_callback_handler.pop("CUDA", None)
        xla_client._custom_type_id_handler.pop("CUDA", None)
        xla_client.register_custom_call_handler("CUDA", add_handler)
        xla_client.register_custom_type_handler("CUDA", add_type)
        for name, module in vars(lib).items():
            if name.startswith("gpu_") and hasattr(module, "registrations"):
                for target, handler, api_version in module.registrations().get("CUDA", ()):
                    add_handler(target, handler, "CUDA", api_version)


def assume_cudnn() -> None:
    """JAX asks for cuDNN's version before it lowers to its attention, which hlod runs without."""
    with _relying_on_jax():
        from jax._src.cudnn import fused_attention_stablehlo

        fused_attention_stablehlo.check_cudnn_version = lambda: 91100


def do_without_cusparse() -> None:
    """Has CSR and COO matrices lowered by the general rules, whenever their module is imported.

    The rules for CUDA call handlers that only XLA's plug-in has.
    """

    class Rules(dict[Any, Any]):
        def __setitem__(self, primitive: Any, rule: Any) -> None:
            if not re.fullmatch("(coo|csr)_(todense|fromdense|matvec|matmat)", primitive.name):
                super().__setitem__(primitive, rule)

    by_platform = _private("jax._src.interpreters.mlir", "_platform_specific_lowerings")
    rules = Rules()
    for primitive, rule in by_platform["cuda"].items():
        rules[primitive] = rule
    by_platform["cuda"] = rules


def new_mlir_context() -> Any:
    """With the dialects that JAX lowers to."""
    return _private("jax._src.interpreters.mlir", "make_ir_context")()


def read_bytecode(context: Any, bytecode: bytes) -> Any:
    """The module in a portable artifact of StableHLO."""
    read = _private("jaxlib.mlir.dialects.stablehlo", "deserialize_portable_artifact")
    return read(context, bytecode)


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
    with _relying_on_jax():
        kept = stage._lowering.compile_args
        return Lowered(
            stage,
            constants=getattr(stage._lowering, "const_args", ()),
            callbacks=kept["host_callbacks"],
            ordered_effects=kept["ordered_effects"],
            has_effects=bool(kept["ordered_effects"] or kept["unordered_effects"]),
        )


@functools.cache
@_relying_on_jax()
def _lowering_parameters() -> Any:
    """The rules for callbacks look up CUDA's backend, which they do not use, and fail without."""
    from jax._src import callback, checkify, debugging
    from jax._src.interpreters import mlir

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
