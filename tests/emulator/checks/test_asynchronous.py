"""Races and missing fences around cp.async, bulk copies and wgmma."""

import numpy as np
import pytest
from small_kernel import CLUSTER_SYNC, TMA_TARGETS, WORDS, Kernel, MakeKernel, registers, wait

COUNTING = np.arange(WORDS, dtype=np.int32)
LOADS = {
    "bulk": "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%g], 256, [%bar];",
    "tensor": "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%map, {0}], [%bar];",
}
STORES = {
    "bulk": "cp.async.bulk.global.shared::cta.bulk_group [%g], [%s], 256;",
    "tensor": "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [%s];",
    "reduce": "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%g], [%s], 256;",
}


def test_cp_async_needs_its_commit_its_wait_and_a_barrier(kernel: MakeKernel) -> None:
    body = """
      cp.async.ca.shared.global [%mine], [%own], 4;
      cp.async.commit_group; // first
      cp.async.ca.shared.global [%mine+256], [%own], 4;
      cp.async.commit_group;
      cp.async.wait_group 1;
      ld.shared.b32 %r1, [%mine];
      bar.sync 0;
      ld.shared.b32 %r0, [%next];
      st.global.b32 [%own+1024], %r0;"""
    copy = kernel(body, data=COUNTING)
    assert list(copy.result()[256:320]) == [*range(1, 64), 0]
    copy.without("cp.async.commit_group; // first").faults("race", "cp.async.wait_group")
    copy.changed("wait_group 1", "wait_group 2").faults("race")
    copy.changed("[%next]", "[%next+256]").faults("race")
    copy.without("bar.sync 0;").faults("race")
    copy.changed("[%own+1024]", "[%own]").faults("race", "buffer 'data'")
    early = copy.without("cp.async.wait_group 1;")
    early.run("--no-check")
    assert list(early.result()[256:320]) != [*range(1, 64), 0]


@pytest.mark.parametrize("load", LOADS.values(), ids=LOADS)
def test_a_bulk_load_is_in_flight_until_its_phase_completes(kernel: MakeKernel, load: str) -> None:
    start = f"@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 256; @%first {load}"
    body = f"""
      @%first mbarrier.init.shared.b64 [%bar], 1;
      bar.sync 0;
      {start}
      {wait()}
      ld.shared.b32 %r0, [%next];
      bar.sync 1;
      {start}
      {wait(parity=1)}
      st.global.b32 [%own+1024], %r0;"""
    refill = kernel(body, data=COUNTING)
    assert list(refill.result()[256:320]) == [*range(1, 64), 0]
    refill.without(wait()).faults("race", "wait for the phase")
    refill.without("bar.sync 1;").faults("race")
    refill.without(wait(parity=1)).faults("race", "may exit")
    refill.changed("_, [%bar], 256", "_, [%bar], 272").faults("deadlock", "16 bytes are outstanding")
    refill.changed("_, [%bar], 256", "_, [%bar], 0").faults("race")


@pytest.mark.parametrize("target", TMA_TARGETS)
@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_a_bulk_store_reads_its_tile_until_the_wait(kernel: MakeKernel, store: str, target: str) -> None:
    body = f"""
      st.shared.b32 [%mine], %t;
      fence.proxy.async;
      bar.sync 0;
      @%first {store}
      cp.async.bulk.commit_group;
      cp.async.bulk.wait_group.read 0;
      bar.sync 1;
      st.shared.b32 [%mine], 0;"""
    tile = kernel(body, target=target)
    assert list(tile.result()[:64]) == list(range(64))
    tile.without("fence.proxy.async;").lacks_proxy_fence("st.shared.b32", store)
    copied = tile.changed(
        "st.shared.b32 [%mine], %t;", "cp.async.ca.shared.global [%mine], [%own+512], 4; cp.async.wait_all;"
    )
    copied.verified().without("fence.proxy.async;").lacks_proxy_fence("cp.async.ca", store, options=["--strict"])
    tile.changed("fence.proxy.async", "fence.proxy.async.global").faults("unordered")
    tile.changed("fence.proxy.async", "@%first fence.proxy.async").faults("unordered")
    tile.without("bar.sync 1;").faults("race", "wait_group.read")
    tile.without("cp.async.bulk.commit_group;").faults("race")
    tile.changed("cp.async.bulk.wait", "@!%first cp.async.bulk.wait").faults("race")
    last = tile.without("st.shared.b32 [%mine], 0;")
    last.without("cp.async.bulk.wait_group.read 0;").faults("race", "may exit")
    last.changed("read 0", "read 1").bends("race", "may exit")
    read_back = tile.changed("st.shared.b32 [%mine], 0;", "ld.global.b32 %r0, [%own]; st.shared.b32 [%mine], %r0;")
    read_back.faults("race", "without .read")
    read_back.changed(".read", "").verified()
    if "reduce" not in store:
        tile.changed(f"@%first {store}", f"setp.lt.u32 %p0, %t, 32; @%p0 {store}").bends("race", "the same store")


def test_a_multicast_must_wait_for_the_readers_of_every_block(kernel: MakeKernel) -> None:
    multicast = LOADS["bulk"].replace("bytes", "bytes.multicast::cluster").replace(";", ", 3;")
    step = f"""
      @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 256;
      @%p0 {multicast}"""
    body = f"""
      and.pred %p0, %first, %lead;
      @%first mbarrier.init.shared.b64 [%bar], 1;
      {CLUSTER_SYNC}
      {step} {wait()}
      ld.shared.b32 %r0, [%mine];
      {CLUSTER_SYNC} // consumed
      {step} {wait(parity=1)}
      st.global.b32 [%own+1024], %r0;"""
    pair = kernel(body, blocks=2, cluster=2, data=COUNTING)
    assert list(pair.result()[256:384]) == 2 * list(range(64))
    pair.changed(f"{CLUSTER_SYNC} // consumed", "bar.sync 0;").faults("race")
    pair.changed(", 3;", ", 1;").faults("deadlock")
    pair.changed(", 3;", ", 7;").faults("illegal", "mask 0x7")


def test_a_proxy_fence_after_an_acquire_covers_only_its_own_memory(kernel: MakeKernel) -> None:
    body = f"""
      @%lead st.global.b32 [%g], 7; @%lead st.release.gpu.global.b32 [%g+1024], 1; @%lead ret;
    poll:
      ld.acquire.gpu.global.b32 %r0, [%g+1024]; setp.eq.u32 %p0, %r0, 0; @%p0 bra poll;
      fence.proxy.async.global;
      mbarrier.init.shared.b64 [%bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 256;
      {LOADS["bulk"]} {wait()}"""
    message = kernel(body, threads=1, blocks=2)
    message.changed("async.global;", "async.shared::cta;").faults("unordered", "no proxy fence", "buffer 'data'")


@pytest.mark.parametrize(
    "operation, phrase",
    [
        ("cp.async.bulk.shared::cluster.shared::cta.{} [%r1+16], [%s], 16, [%r2];", "to its own block"),
        ("red.async.relaxed.cluster.shared::cluster.{}.add.u32 [%r1], 1, [%r2];", "into its own block"),
        ("st.async.shared::cluster.{}.u32 [%r1], 1, [%r2];", "a cluster of one block"),
    ],
)
def test_some_operations_need_another_block(kernel: MakeKernel, operation: str, phrase: str) -> None:
    body = f"""
      st.shared.v2.b64 [%s], {{0, 0}}; fence.proxy.async;
      mbarrier.init.shared.b64 [%bar], 1;
      mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {16 if "bulk" in operation else 4};
      {CLUSTER_SYNC}
      xor.b32 %r0, %b, 1; mapa.shared::cluster.u32 %r1, %s, %r0; mapa.shared::cluster.u32 %r2, %bar, %r0;
      {operation.format("mbarrier::complete_tx::bytes")}
      {wait()} {CLUSTER_SYNC}"""
    pair = kernel(body, threads=1, blocks=2, cluster=2)
    pair.changed("%b, 1;", "%b, 0;").using(blocks=1, cluster=1).faults("illegal", phrase)


@pytest.fixture
def product(kernel: MakeKernel) -> Kernel:
    """A and B are the same ones, so each product adds 16 to every element."""
    mma = f"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {registers(0, 4)}, %d0, %d0, 1, 1, 1, 0, 0;"
    body = f"""
      mad.lo.u32 %r8, %t, 16, %s; mov.b32 %r9, 0x3c003c00;
      st.shared.v4.b32 [%r8], {{%r9, %r9, %r9, %r9}};
      fence.proxy.async;
      bar.sync 0;
      bfe.u32 %r10, %s, 4, 14; cvt.u64.u32 %d0, %r10; or.b64 %d0, %d0, 0x1000080000;
      ld.global.v4.b32 {registers(0, 4)}, [%g];
      wgmma.fence.sync.aligned;
      {mma} wgmma.commit_group.sync.aligned; // first
      {mma} wgmma.commit_group.sync.aligned; // second
      wgmma.wait_group.sync.aligned 0;
      st.global.b32 [%own+1024], %r3;
      st.shared.b32 [%r8], 0;"""
    return kernel(body, threads=128)


def test_wgmma_has_its_registers_and_tiles_until_the_wait(product: Kernel) -> None:
    assert set(product.result(np.float32)[256:384]) == {32}
    early = product.changed("aligned 0", "aligned 1")
    early.faults("race", "reads %r3 while a product has it in flight")
    early.changed("st.global.b32 [%own+1024], %r3", "mov.b32 %r5, %r3; st.global.b32 [%own+1024], %r5").faults("race")
    early.without("st.global.b32 [%own+1024], %r3;").faults("race", "shared 'tile'", "wgmma.wait_group")
    product.without("wgmma.commit_group.sync.aligned; // second").faults("race")
    product.changed("// first", "add.f32 %r0, %r0, %r0;").faults("race", "writes %r0")


def test_wgmma_needs_its_fences(product: Kernel) -> None:
    product.without("fence.proxy.async;").lacks_proxy_fence("st.shared.v4", "wgmma.mma_async")
    product.without("bar.sync 0;").faults("race")
    product.without("wgmma.fence.sync.aligned;").faults("unordered", "wgmma.fence")
    late = "wgmma.fence.sync.aligned; ld.global.b32 %r2, [%g];"
    product.changed("wgmma.fence.sync.aligned;", late).faults("unordered", "%r2")
    product.changed("wgmma.fence.sync.aligned;", "wgmma.fence.sync.aligned; mov.b32 %r2, 0;").bends("unordered")
    rescaled = "wgmma.wait_group.sync.aligned 0; add.f32 %r0, %r0, %r0; wgmma.fence.sync.aligned; // again"
    product.changed("// first", rescaled).verified().without("wgmma.fence.sync.aligned; // again").faults("unordered")


def test_cp_async_into_wgmma_without_a_proxy_fence_only_bends_the_manual(product: Kernel) -> None:
    copied = product.changed(
        "st.shared.v4.b32 [%r8], {%r9, %r9, %r9, %r9};", "cp.async.cg.shared.global [%r8], [%g], 16; cp.async.wait_all;"
    ).verified()
    unfenced = copied.without("fence.proxy.async;")
    unfenced.bends("unordered")
    unfenced.lacks_proxy_fence("cp.async.cg", "wgmma.mma_async", options=["--strict"])


def test_a_finished_accumulator_needs_a_fence_to_become_a_fragment(product: Kernel) -> None:
    fence = "wgmma.fence.sync.aligned; // again"
    chained = f"""{fence}
      wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {registers(20, 4)}, {registers(0, 4)}, %d0, 0, 1, 1, 0;
      wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    twice = product.changed("st.global.b32 [%own+1024], %r3;", chained).verified()
    twice.without(fence).faults("unordered", "uses %r0 with no wgmma.fence since wgmma.mma_async")


@pytest.mark.parametrize(
    "form, phrase",
    [
        ("m64n8k16.f16.bf16.bf16", "the types do not go together"),
        ("m64n8k8.f16.tf32.tf32", "the types do not go together"),
        ("m64n40k32.s32.s8.s8", "a multiple of 16"),
    ],
)
def test_wgmma_has_only_the_manuals_forms(product: Kernel, form: str, phrase: str) -> None:
    product.changed("m64n8k16.f32.f16.f16", form).is_refused(phrase)


def test_wgmma_checks_its_descriptors_and_its_warps(product: Kernel) -> None:
    product.changed("0x1000080000", "0x30000080000").faults("out_of_bounds", "shared 'tile'")
    product.changed("0x1000080000", "0x2001000080000").bends("illegal", "base offset")
    product.changed("%r10, %s,", "%r10, %r8,").faults("illegal", "descriptor")
    product.using(threads=96).faults("illegal", "fewer than 128")
    product.changed("wgmma.fence", "setp.ge.u32 %p0, %t, 96; @%p0 ret; wgmma.fence").faults("illegal", "warpgroup")


def test_one_unwritten_element_spoils_its_row_of_a_product(product: Kernel) -> None:
    all_but_one = "st.shared.v2.b32 [%r8], {%r9, %r9}; st.shared.b32 [%r8+8], %r9; st.shared.b16 [%r8+12], %r9;"
    all_but_one += "setp.ne.u32 %p0, %t, 127; @%p0 st.shared.b16 [%r8+14], %r9;"
    holed = product.changed("st.shared.v4.b32 [%r8], {%r9, %r9, %r9, %r9};", all_but_one)
    holed.faults("uninitialized", "byte 2047 of shared 'tile'")
    holed.changed("[%own+1024], %r3", "[%own+1024], %r0").verified()
