"""Fixtures for the tests that drive built programs. CTest sets SMALT_BUILD."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("SMALT_BUILD", Path(__file__).parent.parent / "build/release"))


@pytest.fixture(scope="session")
def stand_in(build):
    """The environment in which programs find the stand-in driver's two GPUs."""
    return {"LD_LIBRARY_PATH": str(build / "tests/stand_in/lib"), "CUDA_VISIBLE_DEVICES": "0,1"}


@pytest.fixture(scope="session")
def smalt(build):
    """Runs the command with no GPU visible, and checks its exit status."""

    def run(*words, status=0, env=None, text=True):
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | (env or {})
        done = subprocess.run([build / "smalt", *words], capture_output=True, text=text, env=environment, timeout=300)
        assert done.returncode == status, done.stderr
        return done

    return run
