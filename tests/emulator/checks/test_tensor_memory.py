"""The checks around tcgen05: order, allocation, undefined cells and descriptors."""

import numpy as np
import pytest
from small_kernel import CLUSTER_SYNC, Kernel, MakeKernel, registers, wait

BEFORE = "tcgen05.fence::before_thread_sync;"
AFTER = "tcgen05.fence::after_thread_sync;"
WAIT_LOAD = "tcgen05.wait::ld.sync.aligned;"
WAIT_STORE = "tcgen05.wait::st.sync.aligned;"
ALLOCATE = "@%p0 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%bar+24], 32;"
FREE = "@%p0 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r20, 32;"
STORE = f"tcgen05.st.sync.aligned.32x32b.x16.b32 [%r21], {{{', '.join(['%r23'] * 16)}}};"
LOAD = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r0}, [%r21+3];"
COMMIT = "@%p1 tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%bar];"
M128_N16 = "0x08040010"  # f16 into f32
MMA = f"@%p1 tcgen05.mma.cta_group::1.kind::f16 [%r20], %d0, %d0, {M128_N16}, 1;"
COPY = "@%p1 tcgen05.cp.cta_group::1.128x256b [%r20+16], %d0;"
MMA_FROM_COPY = MMA.replace("%d0, %d0", "[%r20+16], %d0")

# %r20 is the allocation and %r21 the warp's part of it. %p0 is the first warp, and %p1 the thread that issues.
# A and B are ones, so a product adds 16 to the thread's index, which each cell starts with.
BODY = f"""
  setp.lt.u32 %p0, %t, 32; and.pred %p1, %first, %lead;
  @%first mbarrier.init.shared.b64 [%bar], 1;
  {ALLOCATE}
  mad.lo.u32 %r8, %t, 32, %s; mov.b32 %r9, 0x3c003c00;
  st.shared.v4.b32 [%r8], {{%r9, %r9, %r9, %r9}}; st.shared.v4.b32 [%r8+16], {{%r9, %r9, %r9, %r9}};
  fence.proxy.async;
  bar.sync 0;
  ld.shared.b32 %r20, [%bar+24]; and.b32 %r22, %t, 96; mad.lo.u32 %r21, %r22, 65536, %r20;
  bfe.u32 %r10, %s, 4, 14; cvt.u64.u32 %d0, %r10; or.b64 %d0, %d0, 0x401000080000;
  cvt.rn.f32.u32 %r23, %t;
  {STORE}
  {WAIT_STORE} {BEFORE}
  bar.sync 1;
  {AFTER} // stored
  {MMA}
  {COMMIT}
  {wait()}
  {AFTER} // multiplied
  {LOAD}
  {WAIT_LOAD}
  st.global.b32 [%own], %r0;
  bar.sync 2;
  {FREE}"""


@pytest.fixture
def product(kernel: MakeKernel) -> Kernel:
    return kernel(BODY, threads=128, target="sm_100a")


@pytest.fixture
def pair(kernel: MakeKernel) -> Kernel:
    multicast = COMMIT.replace("cluster.b64 [%bar]", "cluster.multicast::cluster.b64 [%bar], %h0")
    body = f"mov.b16 %h0, 3; {CLUSTER_SYNC} // started" + BODY.replace(COMMIT, multicast).replace(
        M128_N16, "0x10040010"
    )
    for number in (1, 2):
        body = body.replace(f"bar.sync {number};", f"{CLUSTER_SYNC} // {number}")
    return kernel(body.replace("cta_group::1", "cta_group::2"), threads=128, blocks=2, cluster=2, target="sm_100a")


def added(product: Kernel, count: int = 128) -> set[float]:
    return set(product.result(np.float32)[:count] - np.arange(count) % 128)


def test_every_access_needs_its_wait(product: Kernel) -> None:
    assert added(product) == {16}
    product.without(WAIT_STORE).faults("race", "tcgen05.wait::st", "column 0 of tensor memory")
    product.without("bar.sync 1;").faults("race")
    product.without(wait()).faults("race", "tcgen05.mma.cta_group", "tcgen05.ld.sync", "tcgen05.commit")
    product.changed(f"{MMA}\n  {COMMIT}", f"{COMMIT} {MMA}").faults("race", "tcgen05.commit")
    product.without(COMMIT).faults("deadlock")
    product.without(WAIT_LOAD).bends("race", "tcgen05.wait::ld")
    again = product.changed(FREE, f"{AFTER} {MMA} {COMMIT} {wait(parity=1)} {FREE}").changed(
        WAIT_LOAD, WAIT_LOAD + BEFORE
    )
    again.verified().without(WAIT_LOAD).faults("race", "tcgen05.wait::ld")
    product.without("bar.sync 2;").faults("race", "before tcgen05.dealloc")
    product.without(wait()).run("--no-check")
    assert added(product) == {0}


def test_the_fences_around_a_barrier_only_bend_the_manual(product: Kernel) -> None:
    product.without(BEFORE).bends("unordered", "before_thread_sync")
    product.without(f"{AFTER} // stored").bends("unordered", "after_thread_sync between")
    product.without(f"{AFTER} // multiplied").bends("unordered", "after_thread_sync between")
    product.changed(f"{AFTER} // multiplied", "").changed(COMMIT, COMMIT + AFTER).bends("unordered")


def test_a_product_reads_shared_memory_until_its_commit_arrives(product: Kernel) -> None:
    product.without("fence.proxy.async;").lacks_proxy_fence("st.shared.v4", MMA)
    product.without("fence.proxy.async;").changed(MMA, COPY).lacks_proxy_fence("st.shared.v4", COPY)
    product.changed(COMMIT, f"{COMMIT} st.shared.b32 [%r8], 0;").faults("race", "shared 'tile'", "tcgen05.commit")
    product.changed(LOAD, f"{LOAD} st.shared.b32 [%r8], 0;").verified()


def test_only_the_manuals_pairs_of_operations_run_in_order(product: Kernel) -> None:
    assert added(product.changed(MMA, MMA + MMA).verified()) == {32}
    assert added(product.changed(MMA, COPY + MMA_FROM_COPY).verified()) == {16}
    product.changed(MMA, COPY + MMA_FROM_COPY + COPY).bends("race", "run in order")
    product.changed(MMA, MMA + MMA.replace(M128_N16, "0x08020010")).bends("race", "run in order")
    product.changed(LOAD, LOAD + STORE + WAIT_STORE).bends("race", "tcgen05.wait::ld")
    product.changed(LOAD, STORE + LOAD).faults("race", "tcgen05.wait::st")


def test_a_copy_and_a_product_of_different_threads_need_only_fences(product: Kernel) -> None:
    commit = COMMIT.replace("@%p1", "@%p2")
    copied = f"setp.eq.u32 %p2, %t, 64; {COPY.replace('@%p1', '@%p2')} {BEFORE} {commit} bar.sync 3; {AFTER}"
    handed = product.changed(MMA, copied + MMA_FROM_COPY).changed("[%bar], 1;", "[%bar], 2;")
    assert added(handed.verified()) == {16}
    handed.without("bar.sync 3;").faults("race")


def test_a_commit_must_arrive_while_its_mbarrier_lives(product: Kernel) -> None:
    product.changed(FREE, COMMIT + FREE).bends("race", "may exit")
    product.changed(FREE, f"{COMMIT} @%p1 mbarrier.inval.shared.b64 [%bar]; {FREE}").bends("race", "this commit")
    product.changed(".shared::cluster.b64 [%bar]", ".b64 [%d1]").changed(MMA, MMA + "cvt.u64.u32 %d1, %bar;").bends(
        "illegal", "generic"
    )


def test_allocations(product: Kernel) -> None:
    product.without(FREE).faults("illegal", "leaks 32 columns")
    product.changed(FREE, FREE + FREE).faults("illegal", "no allocation")
    product.changed("24], 32", "24], 48").faults("illegal", "power of two")
    product.changed(ALLOCATE, ALLOCATE + ALLOCATE.replace("32;", "64;")).faults("illegal", "after only 32")
    product.changed(ALLOCATE, 2 * ALLOCATE.replace("32;", "512;")).faults("illegal", "holds 512 of its 512 columns")
    relinquish = "@%p0 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"
    product.changed(ALLOCATE, ALLOCATE + relinquish).verified()
    product.changed(ALLOCATE, relinquish + ALLOCATE).faults("illegal", "permit")
    product.changed(ALLOCATE, ALLOCATE.replace("%p0", "%p1")).faults("illegal", "only some of the lanes")


def test_accesses_stay_inside_the_allocation_and_the_warps_lanes(product: Kernel) -> None:
    product.changed("[%r21+3]", "[%r21+32]").faults("out_of_bounds", "columns 32 to 32", "holds 0 to 31")
    product.changed("[%r20], %d0", "[%r20+24], %d0").faults("out_of_bounds", "columns 24 to 39")
    product.changed("[%r21+3]", "[%r20]").faults("illegal", "reaches only")
    product.changed("%r22, %t, 96", "%r22, %t, 97").faults("illegal", "do not share")
    # A block that shares its multiprocessor need not get the first columns.
    product.using(blocks=2).changed("%p1, %first, %lead", "%p1, %first, %first").verified().changed(
        "%r22, 65536, %r20", "%r22, 65536, 0"
    ).faults("out_of_bounds")


def test_undefined_cells_spoil_what_is_computed_from_them(product: Kernel) -> None:
    fresh = product.without(STORE)
    fresh.faults("uninitialized", "lane 0, column 3 of tensor memory")
    fresh.changed(f"{M128_N16}, 1", f"{M128_N16}, 0").verified()
    assert set(fresh.result(np.float32)[:128]) == {16}
    product.changed("cvt.rn.f32.u32 %r23", "setp.ne.u32 %p2, %t, 77; @%p2 cvt.rn.f32.u32 %r23").faults(
        "uninitialized", "thread 77"
    )
    product.changed(MMA, MMA_FROM_COPY).faults("uninitialized")
    # The last 16 bytes are the second half of row 127 of A.
    holed = product.changed("st.shared.v4.b32 [%r8+16]", "setp.ne.u32 %p2, %t, 127; @%p2 st.shared.v4.b32 [%r8+16]")
    holed.faults("uninitialized", "thread 127")
    holed.changed("st.global", "@%p2 st.global").verified()


def test_lanes_of_the_result_can_be_disabled(product: Kernel) -> None:
    masks = "mov.b32 %r30, 1; mov.b32 %r31, 0; mov.b32 %r32, 0; mov.b32 %r33, 0x80000000;"
    product.changed(MMA, masks + MMA.replace(M128_N16, f"{M128_N16}, {registers(30, 4)}")).verified()
    assert list(product.result(np.float32)[:128] - np.arange(128)) == [0] + [16] * 126 + [0]


@pytest.mark.parametrize(
    "old, new, phrase",
    [
        (M128_N16, "0x06040010", "M is 96, not 64 or 128"),
        (M128_N16, "0x08420010", "N is 264"),
        (M128_N16, "0x08040110", "no type of its kind"),
        (M128_N16, "0x08040480", "type of D"),
        (M128_N16, "0x08040050", "bit 6 must be 0"),
        (M128_N16, "0x08040014", "tcgen05.mma.sp"),
        ("0x401000080000", "0x1000080000", "bits 46 to 48"),
        ("0x401000080000", "0x2000401000080000", "32-byte atoms"),
        ("[%r20], %d0", "[%r20+1048576], %d0", "D at lane 16"),
    ],
)
def test_the_rules_of_the_descriptors(draft: MakeKernel, old: str, new: str, phrase: str) -> None:
    draft(BODY, threads=128, target="sm_100a").changed(old, new).faults("illegal", phrase)


def test_narrow_elements_are_not_transposed(product: Kernel) -> None:
    transposed = product.changed("kind::f16", "kind::f8f6f4").changed(M128_N16, "0x08050010").verified()
    transposed.changed("0x08050010", "0x08050290").verified()  # A, which is not transposed, is of e2m1.
    transposed.changed("0x08050010", "0x08051410").bends("illegal", "transposes 4- or 6-bit elements")


def test_sparse_metadata_must_name_two_positions(product: Kernel) -> None:
    metadata = "mov.b32 %r24, 0x44444444; tcgen05.st.sync.aligned.32x32b.x1.b32 [%r21+16], {%r24};"
    sparse = (
        product.changed(STORE, STORE + metadata)
        .changed("mma.cta", "mma.sp.cta")
        .changed(M128_N16, "[%r20+16], 0x08040014")
    )
    assert added(sparse.verified()) == {16}
    sparse.changed("0x44444444", "0x44440444").faults("illegal", "0b0000")
    sparse.changed("0x44444444", "0").changed("0x3c003c00", "0").bends("illegal", "0b0000")
    sparse.without(metadata).faults("uninitialized")


def test_a_pair_works_as_one(pair: Kernel) -> None:
    assert added(pair, 256) == {16}
    pair.changed(f"{CLUSTER_SYNC} // 1", "bar.sync 1;").faults("race")
    pair.changed("%h0, 3", "%h0, 1").faults("deadlock")
    pair.without(f"{CLUSTER_SYNC} // started").bends("unordered", "may not have started")
    pair.changed(f"{CLUSTER_SYNC} // 2", "bar.sync 2;").bends("race", "the pair's last accesses")
    pair.using(blocks=1, cluster=1).faults("illegal", "cluster of 1")
    # The manual's example of a hang: one block frees before the cluster's barrier, and the other after it.
    free = FREE.replace("::1", "::2")
    early, late = (f"and.pred %p2, %p0, {lead}; {free.replace('%p0', '%p2')}" for lead in ("%lead", "!%lead"))
    pair.changed(free, early + CLUSTER_SYNC + late).faults("deadlock", "the other block of its pair")
    relinquish = "@%p0 tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;"
    both = pair.changed(free, free + relinquish).verified()
    both.changed(relinquish, f"@!%lead ret; {relinquish}").faults(
        "deadlock", "relinquish", "the other block of its pair"
    )


def test_a_kernel_has_one_cta_group_and_a_blackwell_target(draft: MakeKernel) -> None:
    draft(BODY + FREE.replace("::1", "::2"), target="sm_100a").is_refused("all must agree")
    draft(BODY).is_refused("needs sm_100a")
    draft(f"tcgen05.ld.sync.aligned.16x256b.x64.b32 {registers(0, 4)}, [%r21];", target="sm_100a").is_refused(
        "more than 128"
    )


def test_the_profile_counts_the_products(product: Kernel) -> None:
    rows = [line.split() for line in product.run("--profile").stdout.splitlines()[1:-1]]
    assert sum(int(row[4]) for row in rows) == 2 * 128 * 16 * 16
