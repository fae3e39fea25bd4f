"""`jit` and `precompile`.

A jitted function is a `jax.jit` of a stand-in. When JAX traces the stand-in, that lowers the real
function, has the daemon compile it, and leaves in the trace one operation that runs the artifact.
Pytrees, static and donated arguments and the choice among signatures are therefore JAX's own, and
a repeated call goes straight from JAX's dispatch to the artifact.
"""

import functools
import logging
import types
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

import jax
from jax.extend.core import get_opaque_trace_state

from hlod._client import Client, Compilation, Precision
from hlod._errors import (
    FallbackWarning,
    InvalidArgumentError,
    LimitExceededError,
    UnimplementedError,
)
from hlod._executable import Executable
from hlod._lowering import Lowering

P = ParamSpec("P")
R = TypeVar("R")

_log = logging.getLogger("hlod")

_OPTIONS_OF_THE_COMPILER = {"target", "precision", "libraries", "client"}

with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


class Options(TypedDict, total=False):
    static_argnums: int | Sequence[int] | None
    static_argnames: str | Iterable[str] | None
    donate_argnums: int | Sequence[int] | None
    donate_argnames: str | Iterable[str] | None
    strict: bool
    target: str | None
    precision: Precision
    libraries: bool
    client: Client | None


class Jitted(Generic[P, R]):
    """What `jit` returns."""

    def __init__(self, fun: Callable[P, R], /, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"hlod.jit has no option {min(unknown)!r}")
        functools.update_wrapper(self, fun, updated=())
        self._fun = fun
        self._name: str = getattr(fun, "__name__", type(fun).__name__)
        self._options = options
        self._has_warned = False

        @functools.wraps(fun, updated=())
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            return self._trace(args, kwargs)

        of_jax: dict[str, Any] = {
            name: value for name, value in options.items() if name.startswith(("static", "donate"))
        }
        self._dispatch: Callable[P, R] = jax.jit(stand_in, **of_jax)
        self._plain: Callable[P, R] = jax.jit(fun, **of_jax)
        self._lowerable = jax.jit(fun, keep_unused=True, **of_jax)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if get_opaque_trace_state() == _UNTRANSFORMED:
            return self._dispatch(*args, **kwargs)
        return self._plain(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]:
        return self if instance is None else types.MethodType(self, instance)

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Under `jax.disable_jit` and `jax.debug_nans`, JAX calls with values instead of tracing.
        if get_opaque_trace_state() == _UNTRANSFORMED:
            return self._fun(*args, **kwargs)
        if _is_plugin(_default_gpu()):
            if self._options.keys() & _OPTIONS_OF_THE_COMPILER:
                warnings.warn(
                    f"{self._name}: under JAX_PLATFORMS=hlod the plug-in compiles it, with the "
                    "settings of the environment instead of hlod.jit's options",
                    stacklevel=1,
                )
            return self._plain(*args, **kwargs)
        try:
            return self._stage_artifact(args, kwargs)
        except (UnimplementedError, LimitExceededError) as error:
            error.file = self._name
            if self._options.get("strict"):
                raise
            if not self._has_warned:
                warnings.warn(f"{error}\n  it runs under jax.jit instead", FallbackWarning, 1)
                self._has_warned = True
        return self._plain(*args, **kwargs)

    def _stage_artifact(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        traced = self._lowerable.trace(*args, **kwargs)
        lowering = Lowering(traced)
        compilation = self._compile(lowering, None)
        # What is not traced is static.
        leaves = jax.tree.leaves((args, kwargs))
        tracers = (leaf for leaf in leaves if isinstance(leaf, jax.core.Tracer))
        arguments = [*lowering.lowered.constants, *tracers]
        gpu = _default_gpu()
        executable = Executable(
            compilation.artifact,
            lowering.lowered,
            parameters=[jax.typeof(argument) for argument in arguments],
            results=traced.jaxpr.out_avals,
            gpu=gpu.local_hardware_id if gpu else None,
        )
        return jax.tree.unflatten(traced.out_tree, executable.stage(arguments))

    def _compile(self, lowering: Lowering, target: str | None) -> Compilation:
        compile_for = functools.partial(
            lowering.compile,
            self._options.get("client") or Client(),
            name=self._name,
            precision=self._options.get("precision", "default"),
            libraries=self._options.get("libraries", True),
        )
        named = target or self._options.get("target")
        try:
            compilation = compile_for(target=named or _target_of(_default_gpu()))
        except InvalidArgumentError as error:
            if named or error.code != "invalid_params":
                raise
            # For a GPU that it does not know by name, the daemon chooses an earlier target.
            compilation = compile_for()
        _log.info("%s: %s", self._name, compilation)
        return compilation


def _is_plugin(gpu: Any) -> bool:
    return gpu is not None and "hlod" in gpu.client.platform_version


def _target_of(gpu: Any) -> str | None:
    return f"sm_{gpu.compute_capability.replace('.', '')}" if gpu else None


def _default_gpu() -> Any:
    """JAX's default device if that is one of NVIDIA's, and else None."""
    device = jax.config.values["jax_default_device"]
    if device is None or isinstance(device, str):
        device = jax.local_devices(backend=device)[0]
    return device if "cuda" in device.client.platform_version.lower() else None


@overload
def jit(fun: Callable[P, R], /, **options: Unpack[Options]) -> Jitted[P, R]: ...
@overload
def jit(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(fun: Any = None, /, **options: Unpack[Options]) -> Any:
    """Like `jax.jit`, with hlod as the compiler. It runs on JAX's GPU, or else on the emulator.

    Args:
      fun: the function. Without it, the result is a decorator.
      static_argnums, static_argnames, donate_argnums, donate_argnames: as for `jax.jit`.
      strict: raise UnimplementedError or LimitExceededError for a function that hlod cannot
        compile, instead of warning once and running it under `jax.jit`.
      target: such as "sm_90". By default that of JAX's GPU, or else the daemon's choice.
      precision: "highest" keeps f32 matrix products from using TF32.
      libraries: whether steps may call NVIDIA's libraries.
      client: the daemon to compile with.
    """
    return functools.partial(Jitted, **options) if fun is None else Jitted(fun, **options)


def precompile(
    fun: Callable[..., Any], /, *args: Any, target: str | None = None, **kwargs: Any
) -> Compilation:
    """Compiles `fun` for the given arguments without running it, and so needs no GPU.

    An array may be given as a `jax.ShapeDtypeStruct`. `fun` may come from `hlod.jit`, whose options
    then apply. The artifact is returned, and is in the cache for a later call on that target.
    """
    jitted = fun if isinstance(fun, Jitted) else Jitted(fun)
    return jitted._compile(Lowering(jitted._lowerable.trace(*args, **kwargs)), target)
