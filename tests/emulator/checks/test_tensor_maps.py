"""Tensor maps that a kernel changes, and the rules that depend on a map's fields."""

import numpy as np
import pytest
from small_kernel import TMA_TARGETS, WORDS, Kernel, MakeKernel, wait

RELEASE = "fence.proxy.tensormap::generic.release.gpu;"
ACQUIRE = "fence.proxy.tensormap::generic.acquire.gpu [%u], 128;"
COPY_MAP = "".join(f"ld.b64 %d0, [%map+{at}]; st.global.b64 [%u+{at}], %d0;" for at in range(0, 128, 8))
MOVE = "add.u64 %d1, %g, 512; tensormap.replace.tile.global_address.global.b1024.b64 [%u], %d1;"
SHORTEN = "tensormap.replace.tile.global_dim.global.b1024.b32 [%u], 0, 8;"
LOAD = "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%u, {0}], [%bar];"
STORE = "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [%s];"
WAIT_GROUP = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"

# The first thread makes a map of elements 128 to 135, and the last one copies through it to the start of `data`.
BODY = f"""
  @!%first bra changed;
  {COPY_MAP} {MOVE} {SHORTEN}
  {RELEASE}
changed:
  bar.sync 0;
  {ACQUIRE}
  setp.ne.u32 %p0, %t, 63; @%p0 ret;
  mbarrier.init.shared.b64 [%bar], 1;
  mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 256;
  {LOAD}
  {wait()}
  {STORE} {WAIT_GROUP}"""


@pytest.fixture(params=TMA_TARGETS)
def moved(kernel: MakeKernel, request: pytest.FixtureRequest) -> Kernel:
    return kernel(BODY, data=np.arange(WORDS, dtype=np.int32), target=request.param)


def test_a_changed_map_needs_its_fences(moved: Kernel) -> None:
    assert list(moved.result()[:64]) == [*range(128, 136)] + [0] * 56
    moved.without(RELEASE).faults("unordered", "to release it", "write by thread 0", moved.line_of(SHORTEN))
    moved.without(ACQUIRE).faults("unordered", "to acquire it")
    moved.without(f"{MOVE} {SHORTEN}").verified().without(RELEASE).faults("unordered", "to release it", "st.global")


def test_each_fence_must_be_ordered_after_the_step_before(moved: Kernel) -> None:
    moved.without(RELEASE).changed("changed:", f"changed: @!%first {RELEASE}").faults("unordered", "to release it")
    moved.without(RELEASE).changed(ACQUIRE, RELEASE + ACQUIRE).verified()
    moved.without(ACQUIRE).changed("changed:", f"changed: @!%first {ACQUIRE}").faults("unordered", "to acquire it")
    by_one = moved.changed(ACQUIRE, f"@%first {ACQUIRE} bar.sync 1;").verified()
    by_one.without("bar.sync 1;").faults("unordered", "to acquire it")


@pytest.mark.parametrize("change", [SHORTEN, COPY_MAP], ids=["replace", "stores"])
def test_a_second_change_needs_them_again(moved: Kernel, change: str) -> None:
    moved.changed(LOAD, change + RELEASE + ACQUIRE + LOAD).verified()
    moved.changed(LOAD, change + ACQUIRE + LOAD).faults("unordered", "to release it")
    moved.changed(LOAD, change + RELEASE + LOAD).faults("unordered", "to acquire it")


def test_a_map_passes_between_blocks_through_a_flag(moved: Kernel) -> None:
    flag = """
      @%lead st.release.gpu.global.b32 [%g+4096], 1; @%lead ret;
    poll:
      ld.acquire.gpu.global.b32 %r0, [%g+4096]; setp.ne.u32 %p0, %r0, 1; @%p0 bra poll;"""
    handed = moved.changed("@!%first bra", "@!%lead bra").changed("bar.sync 0;", flag).changed("%t, 63", "%t, 0")
    handed = handed.using(threads=1, blocks=2).verified()
    handed.without(RELEASE).faults("unordered", "to release it", "block (0, 0, 0)")
    handed.without(ACQUIRE).faults("unordered", "to acquire it")


def test_a_copy_has_its_map_in_use_until_a_wait(moved: Kernel) -> None:
    moved.changed(LOAD, LOAD + SHORTEN).faults("race", "buffer 'blank'", "wait for the phase")
    moved.changed(LOAD, LOAD + WAIT_GROUP + SHORTEN).verified().without(wait()).faults("race", "shared 'tile'")
    moved.changed(STORE, SHORTEN + STORE).verified()
    stored = moved.changed("[%map, {0}]", "[%u, {0}]")
    stored.changed(WAIT_GROUP, WAIT_GROUP + SHORTEN).verified()
    stored.changed(WAIT_GROUP, SHORTEN + WAIT_GROUP).faults("race", "buffer 'blank'", "wait_group.read")


def test_the_changed_fields_must_make_a_map(moved: Kernel) -> None:
    moved.changed(SHORTEN, "tensormap.replace.tile.box_dim.global.b1024.b32 [%u], 0, 3;").faults("illegal", "12 bytes")
    nibbles = moved.changed(SHORTEN, "tensormap.replace.tile.elemtype.global.b1024.b32 [%u], 13;")
    if moved.target == "sm_90a":
        nibbles.faults("illegal", "the type or swizzle is unknown")
    else:
        nibbles.is_refused("the emulator lacks tensor maps of 4- and 6-bit types")


@pytest.mark.parametrize(
    "operation, fitting, other, name",
    [("add", "f32", "i64", "s64"), ("max", "f16", "f32", "f32"), ("xor", "i64", "bf16", "bf16")],
)
def test_a_reduction_takes_only_some_types(
    kernel: MakeKernel, operation: str, fitting: str, other: str, name: str
) -> None:
    body = f"""
      st.shared.b32 [%mine], 0; fence.proxy.async; bar.sync 0;
      @%first cp.reduce.async.bulk.tensor.1d.global.shared::cta.{operation}.bulk_group [%map, {{0}}], [%s];
      {WAIT_GROUP}"""
    box = {"shape": [32], "box": [32]}
    reduction = kernel(body, tensor_map=box | {"dtype": fitting})
    reduction.using(tensor_map=box | {"dtype": other}).faults("illegal", f"a tensor map of {name}, but")
