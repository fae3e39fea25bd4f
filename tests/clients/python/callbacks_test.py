"""Python callbacks under hlod.jit."""

import functools

import hlod
import jax
import pytest
from callback_cases import *  # noqa: F403
from callback_cases import X, like


@pytest.fixture
def jit():
    return functools.partial(hlod.jit, strict=True)


def test_the_key_holds_nothing_of_a_callback(site):
    def calling(callback):
        return lambda x: jax.pure_callback(callback, like(x), x)

    first, second = (hlod.precompile(calling(f), X) for f in (lambda x: x, lambda x: -x))
    assert (first.cache, second.cache) == ("miss", "hit")
    assert first.artifact == second.artifact
