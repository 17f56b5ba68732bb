import dataclasses
from pathlib import Path
from typing import Any

import pytest
from small_kernel import Kernel, MakeKernel


@pytest.fixture
def draft(build: Path, tmp_path: Path) -> MakeKernel:
    """Makes a kernel and does nothing with it."""

    def make(body: str, **settings: Any) -> Kernel:
        return dataclasses.replace(Kernel(build / "smalt", tmp_path, body), **settings)

    return make


@pytest.fixture
def kernel(draft: MakeKernel) -> MakeKernel:
    """Makes a kernel that ptxas must accept and the strict checks must pass."""
    return lambda body, **settings: draft(body, **settings).verified()
