"""The disk cache, seen through a ptxas that notes each kernel it assembles."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

PROGRAM = """
import hashlib, smalt
kernel = smalt.kernel(lambda out, *, number: smalt.store(out[0], number))
out = smalt.Tensor.empty((4,), smalt.i32, smalt.Device.dry("{target}"))
for number in {numbers}:
    print(hashlib.sha256(kernel.compile(out, number=number).assemble().cubin).hexdigest())
"""


class Cache:
    def __init__(self, folder, python):
        self.folder = folder / "my caché"
        self._log, self._python = folder / "log", python
        self._log.touch()
        spy = folder / "ptxas"
        spy.write_text(
            f'#!/bin/sh\nif [ "$1" = --version ]; then echo "$VERSION"; else echo >> "{self._log}"; fi\n'
            f'exec "{shutil.which("ptxas")}" "$@"\n'
        )
        spy.chmod(0o755)
        self.env = {"PATH": f"{folder}:{os.environ['PATH']}", "SMALT_CACHE_DIR": str(self.folder)}

    def assemble(self, numbers=(1,), target="sm_90a", **env):
        return self._python(PROGRAM.format(numbers=list(numbers), target=target), self.env | env)

    def misses(self):
        return len(self._log.read_text())


@pytest.fixture
def cache(tmp_path, python):
    return Cache(tmp_path, python)


def test_is_keyed_on_the_text_the_target_and_the_assembler(cache):
    assert cache.assemble() == cache.assemble()
    assert cache.misses() == 1
    cache.assemble([2])
    cache.assemble(target="sm_80")
    cache.assemble(VERSION="newer")
    assert cache.misses() == 4


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"\xff"])
def test_a_damaged_entry_is_rebuilt(cache, damage):
    expected = cache.assemble()
    (entry,) = cache.folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.assemble() == cache.assemble() == expected
    assert cache.misses() == 2


def test_the_oldest_entries_make_room_and_other_files_stay(cache):
    cache.folder.mkdir()
    for age, name in enumerate(["new.smalt-entry", "old.smalt-entry", "notes.txt"]):
        (cache.folder / name).write_bytes(bytes(600_000))
        os.utime(cache.folder / name, (1000 - age, 1000 - age))
    cache.assemble(SMALT_CACHE_MIB="1")
    assert {each.name for each in cache.folder.iterdir() if len(each.name) < 32} == {"new.smalt-entry", "notes.txt"}


def test_many_processes_at_once(cache):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(cache.assemble, [range(3)] * 4))) == 1
    assert len(list(cache.folder.iterdir())) == 3


def test_processes_that_are_killed_harm_no_others(cache):
    program = [sys.executable, "-u", "-c", PROGRAM.format(numbers=list(range(8)), target="sm_90a")]
    processes = [
        subprocess.Popen(program, env=os.environ | cache.env, stdout=subprocess.PIPE, text=True) for _ in range(8)
    ]
    for process in processes[:4]:
        process.stdout.readline()
        process.kill()
    outputs = [process.communicate()[0] for process in processes]
    assert set(outputs[4:]) == {cache.assemble(range(8))} == {cache.assemble(range(8), SMALT_CACHE_MIB="0")}


def test_a_home_that_cannot_be_written(cache):
    assert cache.assemble(SMALT_CACHE_DIR="", XDG_CACHE_HOME="", HOME="/proc/self") == cache.assemble()
