"""CTest puts the built package and the examples on PYTHONPATH."""

import contextlib
import linecache
import os
import subprocess
import sys

import pytest

import smalt


@pytest.fixture
def raises():
    """Expects an error with this code and these phrases, at a line of Python that holds `source`."""

    @contextlib.contextmanager
    def expect(code, *phrases, source=""):
        with pytest.raises(smalt.Error) as caught:
            yield caught
        error = caught.value
        assert error.code == code, error
        assert all(phrase in str(error) for phrase in phrases), error
        file, _, line = error.place.rpartition(":")
        assert file.endswith(".py") and source in linecache.getline(file, int(line)), error

    return expect


@pytest.fixture
def python():
    """Runs a program in a new interpreter, and returns what it printed."""

    def run(program, env=None):
        done = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, env=os.environ | (env or {}), timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
