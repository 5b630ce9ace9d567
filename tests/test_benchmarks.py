"""The benchmark of the stages patches names inside the product, so it must keep up with them."""

import pkgutil

import pytest

from benchmarks.stages import STAGES


@pytest.mark.parametrize("name", sorted({name for names in STAGES.values() for name in names}))
def test_every_patched_name_exists(name):
    assert pkgutil.resolve_name(name) is not None
