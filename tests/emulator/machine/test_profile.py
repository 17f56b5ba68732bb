"""--profile and the progress line."""

import os
import pty
import signal
import subprocess

import pytest
from small_kernel import Kernel, MakeKernel, registers

COLUMNS = ("instructions", "conflicts", "used", "moved", "operations")


def counts(profiled: Kernel, text: str) -> dict[str, float]:
    rows = [line.split() for line in profiled.run("--profile").stdout.splitlines()]
    [row] = [row for row in rows if row[-1].endswith(profiled.line_of(text))]
    return dict(zip(COLUMNS, map(float, row[:-1]), strict=True))


@pytest.mark.parametrize(
    ("access", "stride", "conflicts"),
    [
        ("ld.shared.b32 %r1", 4, 0),
        ("ld.shared.b32 %r1", 0, 0),
        ("ld.shared.b8 %r1", 1, 0),
        ("ld.shared.b32 %r1", 8, 1),
        ("ld.shared.b32 %r1", 128, 31),
        ("ld.shared.b32 %r1", 132, 0),
        (f"ld.shared.v4.b32 {registers(4, 4)}", 16, 0),
        (f"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {registers(4, 4)}", 128, 28),
        (f"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {registers(4, 4)}", 144, 0),
    ],
)
def test_bank_conflicts(kernel: MakeKernel, access: str, stride: int, conflicts: int) -> None:
    strided = kernel(f"mad.lo.u32 %r0, %t, {stride}, %s;\n{access}, [%r0];", threads=32, blocks=3)
    assert counts(strided, access) == dict.fromkeys(COLUMNS, 0) | {"instructions": 3, "conflicts": 3 * conflicts}


@pytest.mark.parametrize(
    ("stride", "offset", "used", "moved"), [(4, 0, 4, 4), (4, 4, 4, 5), (64, 0, 4, 32), (0, 0, 0.125, 1)]
)
def test_global_sectors(kernel: MakeKernel, stride: int, offset: int, used: float, moved: int) -> None:
    strided = kernel(f"mad.wide.u32 %d0, %t, {stride}, %g;\nld.global.b32 %r0, [%d0+{offset}];", threads=32)
    found = counts(strided, "ld.global")
    assert (found["used"], found["moved"]) == (used, moved)


def test_parameters_are_no_global_traffic(kernel: MakeKernel) -> None:
    assert counts(kernel("ld.param.b16 %h0, [map+2];"), "ld.param.b16")["moved"] == 0


def test_tensor_core_work(kernel: MakeKernel) -> None:
    zeros = "{%t, %t, %t, %t}"
    product = kernel(
        f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {registers(0, 4)}, {zeros}, {{%t, %t}}, {zeros};"
    )
    assert counts(product, "mma.sync")["operations"] == 2 * (2 * 16 * 8 * 16)


def test_a_long_run_shows_progress_on_a_terminal_and_stops_on_ctrl_c(draft: MakeKernel) -> None:
    body = "mov.b32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.ne.u32 %p0, %r0, 100000; @%p0 bra again;"
    long = draft(body, blocks=1_000_000)
    screen, terminal = pty.openpty()
    # A shell's background jobs inherit an ignored SIGINT.
    with subprocess.Popen(["env", "--default-signal=INT", *long.command()], stderr=terminal) as process:
        os.close(terminal)
        shown = os.read(screen, 100)
        process.send_signal(signal.SIGINT)
    os.close(screen)
    assert b"emulating: 0%" in shown
    assert process.returncode == -signal.SIGINT
    assert not (long.folder / "result.bin").exists()
