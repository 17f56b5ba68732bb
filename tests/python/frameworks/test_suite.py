import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytest.importorskip("torch")


def suite(*words):
    command = [Path(os.environ["SMALT_BUILD"], "smalt"), "bench", "suite", *words]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    )


def test_every_row_rehearses_and_is_drawn(tmp_path):
    done = suite("--rehearse", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert sum(record["name"].startswith("matmul") for record in records) >= 20
    assert [peer for record in records for peer in record["peers"].items() if isinstance(peer[1], str)] == []

    (tmp_path / "rows.jsonl").write_text(done.stdout)
    table = suite("--results", tmp_path / "rows.jsonl", "--plot", tmp_path / "plot.svg")
    assert "x cuBLAS over 24 rows" in table.stdout
    assert len(ElementTree.parse(tmp_path / "plot.svg").findall("{*}rect")) == 1 + len(records)


def test_without_a_gpu_it_says_how_to_rehearse():
    done = suite("matmul")
    assert done.returncode == 1 and "--rehearse" in done.stderr


def test_the_training_examples_loss_follows_pytorchs():
    import train_transformer

    assert train_transformer.main() == 0
