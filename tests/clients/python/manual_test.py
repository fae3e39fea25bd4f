"""Follows those of the users' pages that need JAX. tests/docs follows the others."""

import sys
from pathlib import Path

import pytest

pytest.importorskip("flatbuffers")  # For exports. Only the newest JAX's environment has it.
sys.path.append(str(Path(__file__).resolve().parents[2] / "docs"))

from pages import USERS
from reader import follow, installed


@pytest.fixture(scope="module")
def system():
    with installed() as root:
        yield root


@pytest.mark.parametrize("page", [page for page in USERS if page.needs_jax()], ids=str)
def test_the_page(page, system):
    follow(page, system)
