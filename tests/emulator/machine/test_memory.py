import numpy as np
import pytest
from small_kernel import TMA_TARGETS, WORDS, MakeKernel, wait

TENSOR_LOAD = (
    "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%map, {0, 0}], [%bar];"
)
TENSOR_STORE = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, 4}], [%s];"
BOX_COPY = f"""
  mbarrier.init.shared.b64 [%bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 64;
  {TENSOR_LOAD} {wait()}
  {TENSOR_STORE} cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
NARROW_ROWS = {"shape": [6, 3], "strides": [8, 1], "box": [2, 8]}


@pytest.mark.parametrize("options", [[], ["--no-check"]])
@pytest.mark.parametrize(
    ("access", "where"),
    [
        ("ld.global.b32 %r0, [%own+16132];", "reads 4 bytes at byte 16384 of buffer 'data', which has 16384"),
        ("st.global.b32 [%own+-4], 0;", "writes 4 bytes at byte -4 of buffer 'data'"),
        ("st.global.b32 [%g+20000], 0;", "byte 20000 of buffer 'data'"),
        ("red.global.add.u32 [%u+-16384], 1;", "byte -16384 of buffer 'blank'"),
        ("st.shared.b32 [%s+16384], 0;", "byte 16384 of shared 'tile'"),
        ("st.shared.b32 [%bar+32], 0;", "byte 32 of shared 'bars'"),
        ("cp.async.ca.shared.global [%mine], [%g+16384], 4;", "buffer 'data'"),
        (".local .b32 pair[4]; st.local.b32 [pair+16], 0;", "local memory"),
        ("mov.b64 %d0, 0; ld.b32 %r0, [%d0];", "address 0x0"),
        ("st.b32 [%map], 0;", "read-only"),
        ("mapa.shared::cluster.u32 %r0, %s, 1; ld.shared::cluster.b32 %r0, [%r0];", "outside its cluster"),
    ],
)
def test_out_of_bounds(draft: MakeKernel, access: str, where: str, options: list[str]) -> None:
    stray = draft(access)
    stray.faults("out_of_bounds", where, stray.line_of(access), options=options)


@pytest.mark.parametrize(
    "access",
    [
        "ld.global.v2.b32 {%r0, %r1}, [%own];",
        "st.shared.b32 [%mine+2], 0;",
        "red.global.add.u64 [%g+4], 1;",
        "cp.async.cg.shared.global [%s], [%g+8], 16;",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%mine];",
        "mbarrier.init.shared.b64 [%bar+4], 1;",
        "cp.async.bulk.global.shared::cta.bulk_group [%g], [%s], 24;",
        "cp.async.bulk.global.shared::cta.bulk_group [%g+8], [%s], 32;",
    ],
)
def test_misaligned(draft: MakeKernel, access: str) -> None:
    draft(access).faults("misaligned")


def test_a_masked_access_may_point_anywhere(kernel: MakeKernel) -> None:
    kernel("setp.gt.u32 %p0, %t, 99; @%p0 st.global.b32 [%g+-3], 0; cp.async.ca.shared.global [%mine], [%g+-4], 4, 0;")


@pytest.mark.parametrize("target", TMA_TARGETS)
def test_a_tensor_store_clips_only_to_16_bytes(kernel: MakeKernel, target: str) -> None:
    before = np.arange(1, WORDS + 1, dtype=np.int32)
    copy = kernel(BOX_COPY, threads=1, data=before, tensor_map=NARROW_ROWS, target=target)
    rows = copy.result()[32:48].reshape(2, 8)
    assert rows.tolist() == [[1, 2, 3, 0, 37, 38, 39, 40], [9, 10, 11, 0, 45, 46, 47, 48]]


def test_the_rules_for_a_tensor_copy(kernel: MakeKernel) -> None:
    copy = kernel(BOX_COPY, threads=1, tensor_map=NARROW_ROWS)
    copy.changed("bytes [%s]", "bytes [%s+64]").faults("misaligned", "128")
    copy.changed("{0, 0}", "{1, 0}").faults("misaligned", "4 bytes into a row")
    copy.changed("{0, 4}", "{0, -1}").faults("illegal", "negative")
    copy.changed("bytes [%s]", "bytes [%s+16384]").faults("out_of_bounds")
    copy.using(tensor_map={}).faults("illegal", "the rank is 1, not 2")
    copy.changed("%map, {0, 0}", "%g, {0, 0}").faults("illegal", "tensor map")
