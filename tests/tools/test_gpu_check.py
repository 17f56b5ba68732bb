import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools/gpu_check.py"


@pytest.fixture
def gpu_check(build, tmp_path):
    def run(*words, env=None):
        results = tmp_path / "results.jsonl"
        command = [
            sys.executable,
            SCRIPT,
            "--smalt",
            build / "smalt",
            "--package",
            build / "python",
            "--results",
            results,
            *words,
        ]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | (env or {})
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        return done, [json.loads(line) for line in results.read_text().splitlines()] if results.exists() else []

    return run


def test_rehearses_every_section_through_the_cuda_device(gpu_check, stand_in):
    done, rows = gpu_check("--rehearse", "--device", "cuda", "--cublas", "libcuda.so.1", env=stand_in)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {row["section"] for row in rows} - {"library"} == {"corpus", "kernels", "speed", "sweep"}
    assert all("cuBLAS" in row["summary"] for row in rows if row["section"] == "speed" and "matmul" in row["name"])


def test_rehearses_on_the_emulator(gpu_check):
    done, rows = gpu_check("--rehearse", "--only", "208")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(rows)} of {len(rows)} rows passed on emulator" in done.stdout


def test_a_hung_kernel_loses_only_its_own_row(gpu_check, stand_in):
    hangs = stand_in | {"STAND_IN_HANG": "axpy"}
    done, rows = gpu_check("--only", "corpus sm80_a", "--row-seconds", "3", env=hangs)
    statuses = {row["name"]: row["status"] for row in rows}
    assert done.returncode == 1
    assert statuses.pop("sm80_axpy_masked") == "HUNG"
    assert set(statuses.values()) == {"pass"}


def test_says_what_to_do_without_a_card(gpu_check):
    done, rows = gpu_check()
    assert (done.returncode, rows) == (1, [])
    assert "--rehearse" in done.stderr
