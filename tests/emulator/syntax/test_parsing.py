import random
import subprocess
from pathlib import Path

import pytest
from small_kernel import MakeKernel

CORPUS = Path(__file__).parents[2] / "corpus" / "cases"


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%g, {%t}];", "does not support tex.1d.v4.f32.s32"),
        ("add.wrap.s32 %r0, %t, %t;", "lacks the modifier .wrap"),
        ("add.s32 %r0, %t;", "an operand is missing"),
        ("add.s32 %r0, %t, %t, %t;", "too many operands"),
        ("add.s32 %r40, %t, %t;", "'%r40' is not a declared register"),
        ("add.s64 %d0, %t, 1;", "%t is not a register of type .s64"),
        ("bra nowhere;", "'nowhere' is not a label"),
        ("call missing;", "cannot call missing"),
        ("mov.b32 %r0, 0x;", "expected a number"),
        ("mov.b32 %r0 1;", "expected ';'"),
        ("here: here:", "stands twice"),
        ("{" * 100, "nesting"),
    ],
)
def test_a_bad_statement_is_refused_by_line_before_anything_runs(
    draft: MakeKernel, statement: str, message: str
) -> None:
    bad = draft(f"trap;\n{statement}")
    bad.is_refused(bad.line_of(statement), message)


def test_an_instruction_needs_a_target_that_has_it(draft: MakeKernel) -> None:
    draft("elect.sync %r0|%p0, -1;", target="sm_80").is_refused("needs sm_90 or later")
    draft("wgmma.fence.sync.aligned;", target="sm_100a").is_refused("needs sm_90a")


def test_literals_variables_and_calls(kernel: MakeKernel) -> None:
    module = """
      .const .align 4 .b32 table[3] = {010, 0b11, (1 << 4) + 2 * 3};
      .func (.param .b32 twice) doubled(.param .b32 x) {
        .reg .b32 %x; ld.param.b32 %x, [x]; add.s32 %x, %x, %x; st.param.b32 [twice], %x; ret;
      }"""
    body = """
      mov.u64 %d0, table; mad.wide.u32 %d0, %t, 4, %d0; ld.const.b32 %r0, [%d0]; /* a comment */
      { .param .b32 in; .param .b32 out; st.param.b32 [in], %r0; call (out), doubled, (in); ld.param.b32 %r0, [out]; }
      mov.f32 %r1, -1.5e2; cvt.rzi.s32.f32 %r1, %r1; add.s32 %r0, %r0, %r1;
      st.global.b32 [%own], %r0;"""
    assert list(kernel(body, module=module, threads=3).result()[:3]) == [16 - 150, 6 - 150, 44 - 150]


@pytest.mark.parametrize("case", ["sm90_cute_multicast", "sm90_matmul_persistent", "sm80_matmul_i8", "sm90_intrinsics"])
def test_damaged_ptx_never_crashes(build: Path, tmp_path: Path, case: str) -> None:
    launch = (CORPUS / case / "launch.json").read_text()
    (tmp_path / "launch.json").write_text(launch.replace('"input"', '"output"'))
    words = (CORPUS / case / "kernel.ptx").read_text().split(" ")
    generator = random.Random(case)
    for _ in range(25):
        damaged = words.copy()
        damaged[generator.randrange(len(words))] = generator.choice(words)
        (tmp_path / "kernel.ptx").write_text(" ".join(damaged))
        command = [build / "smalt", "run", "--device=emulator", "--max-iterations=100000", tmp_path / "launch.json"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 or "error[" in done.stderr, done.stderr
