"""Divergence, barriers and register budgets."""

import numpy as np
import pytest
from small_kernel import CLUSTER_SYNC, WORDS, MakeKernel

BUDGETS = """
  setp.lt.u32 %p0, %t, 128;
  @%p0 bra small;
  setmaxnreg.inc.sync.aligned.u32 216;
  ret;
small:
  setmaxnreg.dec.sync.aligned.u32 40;"""


def test_lanes_come_together_again_after_a_loop(kernel: MakeKernel) -> None:
    body = """
      mov.b32 %r0, 0; mov.b32 %r1, 0;
    again:
      add.u32 %r1, %r1, %r0; add.u32 %r0, %r0, 1; setp.le.u32 %p0, %r0, %t; @%p0 bra again;
      shfl.sync.bfly.b32 %r1, %r1, 31, 31, -1;
      st.global.b32 [%own], %r1;"""
    assert list(kernel(body).result()[:64]) == [(t ^ 31) * ((t ^ 31) + 1) // 2 for t in range(64)]


@pytest.mark.parametrize("barrier", ["barrier.sync 0;", "bar.warp.sync -1;", CLUSTER_SYNC])
def test_lanes_may_meet_at_different_copies_of_an_unaligned_barrier(kernel: MakeKernel, barrier: str) -> None:
    body = f"""
      st.shared.b32 [%mine], %t; setp.lt.u32 %p0, %t, 7;
      @%p0 bra few;
      {barrier} bra both;
    few:
      {barrier}
    both:
      ld.shared.b32 %r0, [%next]; st.global.b32 [%own], %r0;"""
    split = kernel(body, threads=32)
    assert list(split.result()[:32]) == [*range(1, 32), 0]
    split.changed(barrier, "bar.sync 0;").faults("illegal", "only some of the lanes")


def test_warps_meet_at_one_aligned_barrier_unless_they_give_a_count(kernel: MakeKernel) -> None:
    body = """
      setp.lt.u32 %p0, %t, 32;
      @%p0 barrier.sync 0; // first
      @!%p0 barrier.sync 0;"""
    apart = kernel(body)
    apart.changed("barrier.sync 0", "bar.sync 0, 64").verified()
    for old in ("barrier.sync 0", "barrier.sync 0; // first"):
        apart.changed(old, old.replace("barrier", "bar")).bends("illegal", "aligned barrier", apart.line_of("// first"))
    calls = apart.changed("barrier.sync 0", "call meet").using(module=".func meet() { bar.sync 0; ret; }")
    calls.verified()


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("@%first shfl.sync.idx.b32 %r0, %t, 0, 31, -1; bar.sync 0;", "only some of the lanes"),
        ("vote.sync.any.pred %p0, %first, 0xffff;", "not in its own member mask"),
        ("@%first ret; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s];", "needs all 32 lanes"),
        ("bar.sync 16;", "barrier 16"),
        ("bar.sync 0, 48;", "48 threads"),
        ("bar.arrive 1, 64; bar.arrive 1, 64;", "a second time"),
        ("and.b32 %r0, %t, 32; add.u32 %r0, %r0, 64; bar.sync 1, %r0;", "disagrees"),
        ("barrier.cluster.arrive; barrier.cluster.arrive;", "again"),
        ("@%first mbarrier.init.shared.b64 [%bar], 0;", "expects 0 arrivals"),
        ("@%first mbarrier.init.shared.b64 [%bar], 1; @%first mbarrier.arrive.shared.b64 _, [%bar], 2;", "2 arrivals"),
        ("@%first mbarrier.init.b64 [%g], 1;", "outside shared memory"),
        ("cp.async.ca.shared.global [%mine], [%own], 4, 8;", "8 bytes for a copy of 4"),
        ("cvta.shared.u64 %d0, tile; red.v2.f32.add [%d0], {%t, %t};", "a vector atomic on shared memory"),
        ("@%first trap;", "traps"),
    ],
)
def test_illegal(draft: MakeKernel, body: str, phrase: str) -> None:
    draft(body).faults("illegal", phrase)


def test_a_matrix_is_in_the_blocks_own_shared_memory(kernel: MakeKernel) -> None:
    body = f"""
      {CLUSTER_SYNC}
      cvta.shared.u64 %d0, tile; mapa.u64 %d0, %d0, %b;
      ldmatrix.sync.aligned.m8n8.x1.b16 {{%r0}}, [%d0];
      {CLUSTER_SYNC}"""
    kernel(body, blocks=2, cluster=2).changed("%d0, %b", "%d0, 0").faults("illegal", "outside its block's shared")


def test_register_budgets_must_fit_the_block(kernel: MakeKernel) -> None:
    roles = kernel(BUDGETS, threads=256, directives=".maxnreg 128")
    roles.changed("216", "224").faults("illegal", "more registers than the block gives up")
    roles.changed("216", "120").faults("illegal", "raises its budget from 128 registers to 120")
    roles.changed("40", "44").faults("illegal", "multiple of 8")
    roles.changed("%t, 128", "%t, 160").faults("illegal", "warpgroup")
    roles.using(threads=640).faults("illegal", "an SM has 65536")
    roles.changed("40;", "48; setmaxnreg.dec.sync.aligned.u32 40;").bends("illegal", "no barrier")


def test_a_launch_must_match_the_kernels_directives(draft: MakeKernel) -> None:
    draft("", directives=".reqntid 128").is_refused(".reqntid 128, 1, 1, but the launch has 64")
    draft("", directives=".maxntid 32").is_refused("allows 32 threads")
    draft("", directives=".reqnctapercluster 2").is_refused(".reqnctapercluster 2")
    draft(".shared .b8 big[220000]; st.shared.b8 [big], 0;").is_refused("the limit is 232448")


def test_the_card_is_that_of_the_chosen_target_or_of_a_later_kernel(kernel: MakeKernel) -> None:
    large = kernel(".shared .b8 big[48000]; @%first st.shared.b8 [big], 0;", target="sm_80", shared_bytes=100 << 10)
    large.using(options=["--target=sm_80"]).run()
    large.using(options=["--target=sm_86"]).is_refused("the limit is 101376")
    large.using(target="sm_120a").is_refused("the limit is 101376")


@pytest.mark.parametrize(
    "form, wanted", [("min", -40), ("max", 22), ("max.abs", 40), ("min.abs", 0), ("max.NaN", np.nan)]
)
def test_redux_of_floats(kernel: MakeKernel, form: str, wanted: float) -> None:
    values = np.arange(WORDS, dtype=np.float32) * 2 - 40
    values[7] = np.nan
    body = f"ld.global.f32 %r0, [%own]; redux.sync.{form}.f32 %r1, %r0, -1; st.global.f32 [%own], %r1;"
    result = kernel(body, threads=32, target="sm_100a", data=values).result(np.float32)
    np.testing.assert_array_equal(result[:32], np.full(32, wanted))
