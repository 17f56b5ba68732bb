import pytest
from small_kernel import CLUSTER_SYNC, TMA_TARGETS, MakeKernel, wait

GRID_BARRIER = """
  red.release.gpu.global.add.u32 [%g], 1;
  mov.u32 %r1, %nctaid.x; mov.u32 %r2, 0;
poll:
  add.u32 %r2, %r2, 1;
  ld.acquire.gpu.global.b32 %r0, [%g];
  setp.lt.u32 %p0, %r0, %r1;
  @%p0 bra poll;"""


@pytest.mark.parametrize("options", [[], ["--no-check"]])
def test_a_report_lists_each_waiter_and_what_is_outstanding(kernel: MakeKernel, options: list[str]) -> None:
    body = f"""
      @%first mbarrier.init.shared.b64 [%bar+8], 32;
      bar.sync 0;
      setp.lt.u32 %p0, %t, 32;
      @%p0 mbarrier.arrive.shared.b64 _, [%bar+8];
      @%p0 bra meet;
      {wait("%bar+8")}
    meet:
      bar.sync 5, 64;"""
    kernel(body).changed("8], 32", "8], 35").faults(
        "deadlock",
        "thread 0-31 of block (0, 0, 0)",
        "barrier 5: 32 of 64 threads",
        "thread 32-63 of block (0, 0, 0)",
        "phase 0 of the mbarrier at byte 8 of shared 'bars'",
        "3 of 35 arrivals and 0 bytes",
        options=options,
    )


@pytest.mark.parametrize("target", TMA_TARGETS)
def test_a_copy_of_fewer_bytes_than_expected(kernel: MakeKernel, target: str) -> None:
    body = f"""
      @%first mbarrier.init.shared.b64 [%bar], 1;
      bar.sync 0;
      @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 4096;
      @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%g], 4096, [%bar];
      setp.lt.u32 %p0, %t, 32; @%p0 bra meet;
      {wait()}
    meet:
      bar.sync 1;"""
    short = kernel(body, threads=96, target=target).changed("[%g], 4096", "[%g], 2048")
    short.faults(
        "deadlock",
        "thread 0-31 of block (0, 0, 0): bar.sync",
        "barrier 1: 32 of the block's threads",
        "thread 32-95 of block (0, 0, 0): mbarrier.try_wait",
        "phase 0 of the mbarrier at byte 0 of shared 'bars'",
        "0 of 1 arrivals and 2048 bytes are outstanding",
    )


def test_threads_that_exit_count_only_for_a_barrier_of_the_whole_block(kernel: MakeKernel) -> None:
    early = kernel("setp.ge.u32 %p0, %t, 20; @%p0 ret; bar.sync 0;")
    early.changed("bar.sync 0", "bar.sync 0, 64").faults("deadlock")


def test_a_cluster_barrier_needs_every_block(kernel: MakeKernel) -> None:
    pair = kernel(f"{CLUSTER_SYNC} {CLUSTER_SYNC}", blocks=2, cluster=2)
    pair.using(body="@%lead barrier.cluster.arrive; barrier.cluster.wait;").faults("deadlock", "2 of 4 warps")


def test_resident_blocks_may_wait_for_each_other_but_not_for_the_rest(kernel: MakeKernel) -> None:
    # 228 KiB of shared memory hold 12 of these blocks.
    grid = kernel(GRID_BARRIER, threads=1, blocks=24, options=["--sms=2"])
    grid.using(blocks=25).faults("deadlock", "the other 1 cannot become resident on 2 SMs")
    # An SM of the smaller cards holds 48 warps, not 64.
    everyone = GRID_BARRIER.replace("mov.u32 %r1, %nctaid.x", "mov.u32 %r1, 2048")
    wide = kernel(everyone, threads=1024, blocks=2, target="sm_80", options=["--sms=1"])
    wide.faults("deadlock", "the other 1 cannot become resident", options=["--target=sm_89"])


def test_a_flag_that_nobody_sets(draft: MakeKernel) -> None:
    draft(GRID_BARRIER, threads=1, blocks=5).changed("[%g], 1", "[%g+4], 1").faults("deadlock", "spins in a loop")


def test_a_lane_may_wait_for_another_of_its_warp(kernel: MakeKernel) -> None:
    body = """
    poll:
      ld.acquire.cta.global.b32 %r0, [%g];
      add.u32 %r1, %r0, %t; setp.ne.u32 %p0, %r1, 63;
      @%p0 bra poll;
      red.release.cta.global.add.u32 [%g], 1;"""
    assert kernel(body).result()[0] == 64


@pytest.mark.parametrize(
    "loop",
    [
        "again: bra again;",
        "again: bar.sync 0; bra again;",
        "again: xor.b32 %t, %t, 2; st.shared.b32 [%mine], %t; setp.ne.u32 %p0, %t, 99; @%p0 bra again;",
    ],
)
def test_a_loop_that_can_never_end(draft: MakeKernel, loop: str) -> None:
    draft(loop).faults("deadlock", "no thread can ever go on")


def test_a_loop_that_never_repeats_itself_meets_the_limit(kernel: MakeKernel) -> None:
    count = kernel("mov.b32 %r0, 0; again: add.u32 %r0, %r0, 2; setp.ne.u32 %p0, %r0, 200000; @%p0 bra again;")
    endless = count.changed("200000", "200001")
    endless.faults("deadlock", "more than 500000 times", options=["--max-iterations=500000"])


def test_a_wait_may_give_up(kernel: MakeKernel) -> None:
    body = """
      mbarrier.init.shared.b64 [%bar], 1; mov.b32 %r0, 0;
    again:
      mbarrier.try_wait.parity.shared.b64 %p0, [%bar], 0;
      add.u32 %r0, %r0, 1; setp.lt.and.u32 %p0, %r0, 100, !%p0; @%p0 bra again;
      st.global.b32 [%g], %r0;"""
    assert kernel(body, threads=1).result()[0] == 100
