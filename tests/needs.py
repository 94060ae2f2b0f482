"""What some tests need from outside the repository."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no reference corpus in ../shared")


def missing(program):
    """Skip for want of a program, except in CI, which installs them all."""
    if os.environ.get("DPONE_IMPACT_NO_SKIP"):
        pytest.fail(f"{program} is not installed")
    pytest.skip(f"{program} is not installed")
