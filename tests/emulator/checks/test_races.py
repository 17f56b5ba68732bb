"""Races among ordinary accesses and atomics."""

import numpy as np
import pytest
from small_kernel import CLUSTER_SYNC, MakeKernel, wait

EXCHANGE = """
  st.shared.b32 [%mine], %t;
  bar.sync 0;
  ld.shared.b32 %r0, [%next];
  st.global.b32 [%own], %r0;
  bar.sync 1;
  st.shared.b32 [%mine], %r0;"""


def test_a_report_names_both_accesses_the_buffer_and_the_fix(kernel: MakeKernel) -> None:
    exchange = kernel(EXCHANGE, threads=96)
    assert list(exchange.result()[:96]) == [*range(1, 96), 0]
    racy = exchange.without("bar.sync 1;").changed("[%next]", "[%s+256]")
    lines = racy.line_of("ld.shared"), racy.line_of("st.shared.b32 [%mine], %r0")
    racy.faults("race", "byte 256 of shared 'tile'", *lines, "put bar.sync")


def test_a_report_gives_the_authors_lines(draft: MakeKernel) -> None:
    body = ".loc 1 7 0\n st.shared.b32 [%mine], %t;\n .loc 1 9 0\n ld.shared.b32 %r0, [%next];"
    draft(body, module='.file 1 "mine.cu"').faults("race", "at mine.cu:7", "at mine.cu:9")


@pytest.mark.parametrize("barrier", ["bar.sync 0;", "bar.sync 1;"])
def test_lanes_of_one_warp_need_a_barrier_too(kernel: MakeKernel, barrier: str) -> None:
    kernel(EXCHANGE.replace(barrier, "bar.warp.sync -1;"), threads=32)
    for stand_in in ("", "shfl.sync.idx.b32 %r1, %t, 0, 31, -1;"):
        kernel(EXCHANGE, threads=32).changed(barrier, stand_in).faults("race", "bar.warp.sync")


def test_a_barrier_orders_only_those_who_take_part(kernel: MakeKernel) -> None:
    exchange = kernel(EXCHANGE)
    exchange.changed("bar.sync 0;", "bar.warp.sync -1;").faults("race")
    exchange.changed("bar.sync 0;", "shr.u32 %r1, %t, 5; add.u32 %r1, %r1, 2; bar.sync %r1, 32;").faults("race")
    halves = "setp.lt.u32 %p0, %t, 16; selp.b32 %r1, 0xffff, 0xffff0000, %p0; bar.warp.sync %r1;"
    exchange.using(threads=32).changed("bar.sync 0;", halves).faults("race")


def test_bar_arrive_releases_but_does_not_acquire(kernel: MakeKernel) -> None:
    handover = kernel("""
      setp.lt.u32 %p0, %t, 32;
      @%p0 st.shared.b32 [%mine], %t;
      @%p0 bar.arrive 1, 64;
      @%p0 ret;
      bar.sync 1, 64;
      ld.shared.b32 %r0, [%mine+-128];""")
    handover.changed("bar.sync", "bar.arrive").faults("race")


def test_neighbouring_bytes_do_not_race(kernel: MakeKernel) -> None:
    bytewise = kernel("add.u32 %r0, %s, %t; st.shared.b8 [%r0], %t; ld.shared.b8 %r1, [%r0];")
    bytewise.changed("ld.shared.b8 %r1, [%r0]", "@%first ld.shared.b16 %r1, [%r0]").faults("race")


def test_no_check_lets_a_race_run(draft: MakeKernel) -> None:
    assert draft(EXCHANGE).without("bar.sync 0;").run("--no-check").stderr == ""


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("offset", [4, -4, 1024, -1024])
def test_blocks_race_whichever_runs_first(kernel: MakeKernel, offset: int, threads: str) -> None:
    update = "ld.global.b32 %r0, [%own+2048]; add.u32 %r0, %r0, 1; st.global.b32 [%own+2048], %r0;"
    racy = kernel(update, threads=1, blocks=300).changed("%r0, [%own+2048]", f"%r0, [%own+{2048 + offset}]")
    racy.faults("race", "buffer 'data'", ".gpu scope", options=["--threads", threads])


def test_a_pointer_that_went_through_memory_is_still_checked(kernel: MakeKernel) -> None:
    through_shared = kernel("""
      @%first st.shared.b64 [%s], %g;
      bar.sync 0;
      ld.shared.v2.b32 {%r0, %r1}, [%s];
      mov.b64 %d0, {%r0, %r1};
      @%first st.global.b32 [%d0], %b;""")
    through_shared.using(blocks=2).faults("race")


@pytest.mark.parametrize(("threads", "blocks"), [(32, 1), (1, 2), (128, 1)])
def test_a_count_needs_atomics(kernel: MakeKernel, threads: int, blocks: int) -> None:
    atomic = "red.global.add.u32 [%g], 1;"
    count = kernel(atomic, threads=threads, blocks=blocks)
    assert count.result()[0] == threads * blocks
    count.changed(atomic, "ld.global.b32 %r0, [%g]; add.u32 %r0, %r0, 1; st.global.b32 [%g], %r0;").faults("race")


def test_atomics_race_with_ordinary_accesses_and_outside_their_scope(kernel: MakeKernel) -> None:
    count = kernel("atom.global.gpu.add.u32 %r0, [%g], 1;", threads=1, blocks=3, options=["--threads=1"])
    count.changed(".gpu", ".cta").faults("race", "scope")
    count.changed("atom", "@%lead st.global.b32 [%g], 0; atom").faults("race")
    last_reads = "1; setp.eq.u32 %p0, %b, 2; @%p0 ld.global.b32 %r1, [%g]; @%p0 st.global.b32 [%u], %r1;"
    count.changed("1;", last_reads).faults("race")


MESSAGE = """
  @!%lead bra receive;
  st.global.b32 [%own+1024], %t;
  bar.sync 0;
  @%first {send}
  ret;
receive:
  @!%first bra received;
poll:
  {poll} %r0, [%g];
  setp.eq.u32 %p0, %r0, 0;
  @%p0 bra poll;
  {after}
received:
  bar.sync 1;
  ld.global.b32 %r1, [%own+768];
  st.global.b32 [%own+2048], %r1;"""


def test_release_and_acquire_pass_a_whole_blocks_writes(kernel: MakeKernel) -> None:
    body = MESSAGE.format(send="st.release.gpu.global.b32 [%g], 1;", poll="ld.acquire.gpu.global.b32", after="")
    message = kernel(body, blocks=2)
    assert list(message.result()[576:640]) == list(range(64))
    for old, new in [
        ("st.release", "st.relaxed"),
        ("ld.acquire", "ld.relaxed"),
        ("st.release.gpu", "st.release.cta"),
        ("ld.acquire.gpu", "ld.acquire.cta"),
        ("ld.acquire.gpu", "ld"),
        ("bar.sync 0;", ""),
        ("bar.sync 1;", ""),
    ]:
        message.changed(old, new).faults("race")


def test_fences_make_relaxed_accesses_release_and_acquire(kernel: MakeKernel) -> None:
    send = "fence.sc.gpu; @%first st.volatile.global.b32 [%g], 1;"
    message = kernel(MESSAGE.format(send=send, poll="ld.volatile.global.b32", after="membar.gl;"), blocks=2)
    for old, new in [("fence.sc.gpu;", "mov.b32 %r5, 0;"), ("membar.gl;", ""), ("sc.gpu", "sc.cta"), (".gl;", ".cta;")]:
        message.changed(old, new).faults("race")


def test_a_lock_protects_what_is_inside_it(kernel: MakeKernel) -> None:
    body = """
    lock:
      atom.acquire.gpu.global.cas.b32 %r0, [%g], 0, 1;
      setp.ne.u32 %p0, %r0, 0;
      @%p0 bra lock;
      ld.global.b32 %r1, [%g+4]; add.u32 %r1, %r1, 1; st.global.b32 [%g+4], %r1;
      atom.release.gpu.global.exch.b32 %r2, [%g], 0;"""
    locked = kernel(body, threads=40, blocks=5)
    assert locked.result()[1] == 200
    locked.changed(".acquire", ".relaxed").faults("race")
    locked.changed(".release", ".relaxed").faults("race")


def test_the_block_with_the_last_ticket_sees_all_the_others(kernel: MakeKernel) -> None:
    body = """
      st.global.b32 [%own+4], %b;
      membar.gl;
      atom.global.add.u32 %r0, [%g], 1;
      setp.ne.u32 %p0, %r0, 999;
      @%p0 ret;
      fence.acq_rel.gpu;
      mov.b32 %r1, 0; mov.b64 %d0, %g;
    sum:
      add.u64 %d0, %d0, 4; ld.global.b32 %r2, [%d0]; add.u32 %r1, %r1, %r2;
      sub.s32 %r0, %r0, 1; setp.ge.s32 %p0, %r0, 0; @%p0 bra sum;
      st.global.b32 [%g], %r1;"""
    tickets = kernel(body, threads=1, blocks=1000)
    assert tickets.result()[0] == np.arange(1000).sum()
    tickets.without("membar.gl;").faults("race")


def test_an_mbarrier_orders_only_the_lanes_that_arrive(kernel: MakeKernel) -> None:
    handover = kernel(f"""
      @%first mbarrier.init.shared.b64 [%bar], 2;
      bar.sync 0;
      st.shared.b32 [%mine], %t;
      bar.warp.sync -1;
      setp.eq.u32 %p0, %lane, 0;
      @%p0 mbarrier.arrive.release.cta.shared.b64 _, [%bar];
      {wait()}
      ld.shared.b32 %r0, [%next];""")
    for text in ("bar.warp.sync -1;", "bar.sync 0;", wait()):
        handover.without(text).faults("race")
    handover.changed(".release", ".relaxed").faults("race")
    handover.changed("[%bar], 2", "[%bar], 1").faults("race")
    handover.changed(wait(), wait(parity=1)).faults("race")


NEIGHBOURS = f"""
  {CLUSTER_SYNC} // start
  xor.b32 %r0, %b, 1;
  mapa.shared::cluster.u32 %r1, %mine, %r0;
  st.shared::cluster.b32 [%r1], %b;
  barrier.cluster.arrive.release; barrier.cluster.wait.acquire;
  ld.shared::cluster.b32 %r2, [%r1];
  st.global.b32 [%own], %r2;
  {CLUSTER_SYNC} // end"""


def test_a_cluster_needs_barriers_at_its_start_between_and_at_its_end(kernel: MakeKernel) -> None:
    pair = kernel(NEIGHBOURS, blocks=2, cluster=2)
    assert list(pair.result()[:128]) == [0] * 64 + [1] * 64
    pair.without(f"{CLUSTER_SYNC} // start").faults("unordered", "may not have started")
    pair.without(f"{CLUSTER_SYNC} // end").faults("race", "may exit", "barrier.cluster")
    pair.changed("ld.shared::cluster.b32 %r2, [%r1]", "ld.shared.b32 %r2, [%mine]").changed(
        "arrive.release", "arrive.relaxed"
    ).faults("race")


def test_another_blocks_mbarrier_needs_its_initialisation_fenced(kernel: MakeKernel) -> None:
    start = "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
    body = f"""
      @%first mbarrier.init.shared.b64 [%bar], 64;
      fence.mbarrier_init.release.cluster;
      {start}
      st.shared.b32 [%mine], %t;
      xor.b32 %r0, %b, 1;
      mapa.shared::cluster.u32 %r1, %bar, %r0;
      mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r1];
      {wait(qualifiers=".acquire.cluster")}
      mapa.shared::cluster.u32 %r2, %next, %r0;
      ld.shared::cluster.b32 %r3, [%r2];
      {CLUSTER_SYNC}"""
    pair = kernel(body, blocks=2, cluster=2)
    pair.without("fence.mbarrier_init.release.cluster;").faults("unordered", "fence.mbarrier_init")
    pair.without(start).faults("unordered")
    late = pair.without("fence.mbarrier_init.release.cluster;").changed(
        "@%first mb", "fence.mbarrier_init.release.cluster; @%first mb"
    )
    late.bends("unordered", "fence.mbarrier_init")
    pair.changed("arrive.release.cluster", "arrive.release.cta").faults("race", ".cluster scope")
    pair.changed("acquire.cluster", "acquire.cta").faults("race", ".cluster scope")


def test_storing_the_same_value_twice_only_bends_the_manual(draft: MakeKernel) -> None:
    draft("st.shared.b32 [%s], 7;").bends("race")
    draft("st.shared.b32 [%s], %t;").faults("race")


@pytest.mark.parametrize("threads", [32, 128])
def test_spare_threads_may_read_what_they_never_use(draft: MakeKernel, threads: int) -> None:
    body = """
      and.b32 %r0, %t, 15; mad.wide.u32 %d0, %r0, 4, %g; setp.lt.u32 %p0, %t, 16;
      ld.global.b32 %r1, [%d0]; add.u32 %r1, %r1, 1;
      @%p0 st.global.b32 [%d0], %r1;"""
    in_place = draft(body, threads=threads)
    in_place.bends("race")
    in_place.using(threads=64, body=body + "st.global.b32 [%own+1024], %r1;").faults("race")


def test_a_compare_and_swap_loop_may_start_from_an_ordinary_load(draft: MakeKernel) -> None:
    body = """
      ld.global.b32 %r0, [%g];
    again:
      add.u32 %r1, %r0, 2; atom.global.cas.b32 %r2, [%g], %r0, %r1;
      setp.ne.u32 %p0, %r2, %r0; mov.b32 %r0, %r2; @%p0 bra again;"""
    loop = draft(body, blocks=3)
    loop.bends("race")
    assert loop.result()[0] == 2 * 3 * 64
