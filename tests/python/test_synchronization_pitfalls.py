"""Known faults of synchronisation. Each kernel is right as written, and is reported once one step is left out."""

import re

import numpy as np
import pytest
from reference import BF16, TARGETS, assert_product, draw, seeded

import smalt

WITH_TMA = ["sm_90a", "sm_100a", "sm_120a"]


def stage(source, how):
    buffer = smalt.shared((64, 64), smalt.f16)
    if how == "stores":
        buffer[:] = smalt.load(source.tile((0, 0), (64, 64)))
    else:
        smalt.cp_async(buffer, source.tile((0, 0), (64, 64)))
        smalt.cp_async_commit()
        smalt.cp_async_wait(0)
    return buffer


def copy_out(buffer, out, _waits=True):
    @smalt.one_thread
    def _():
        smalt.tma_store(out.tile((0, 0), (64, 64)), buffer)
        smalt.tma_commit()
        smalt.tma_wait(0)


def square_on_hopper(buffer, out, waits=True):
    total = smalt.Accumulator((64, 64))
    smalt.wgmma_fence()
    smalt.wgmma(total, buffer, buffer)
    smalt.wgmma_commit()
    if waits:
        smalt.wgmma_wait(0)
    out.tile((0, 0), (64, 64))[:] = total.value()


def square_on_blackwell(buffer, out, waits=True):
    total, done = smalt.tensor_memory((64, 64), smalt.f32), smalt.Barriers(1, 1)
    smalt.one_thread(lambda: smalt.tcgen05_mma(total, buffer, buffer, accumulate=False, barrier=done[0]))
    if waits:
        done[0].wait(0)
    out.tile((0, 0), (64, 64))[:] = smalt.load(total)


PRODUCTS = [("sm_90a", square_on_hopper, "wgmma"), ("sm_100a", square_on_blackwell, "tcgen05.mma")]


@pytest.mark.parametrize("how", ["stores", "cp.async"])
@pytest.mark.parametrize(
    ("target", "read", "instruction"), PRODUCTS + [(each, copy_out, "cp.async.bulk") for each in WITH_TMA]
)
def test_a_proxy_fence_is_added_or_missed(target, read, instruction, how, raises):
    @smalt.kernel(warps=4)
    def kernel(x, out, *, is_fenced):
        buffer = stage(x, how)
        smalt.sync_threads() if is_fenced else smalt.sync_named(0, 4)
        read(buffer, out)

    x, out = draw(seeded(target), 64, 64), np.zeros((64, 64), np.float16)
    kernel(x, out, is_fenced=True, target=target)
    assert_product(out, x, np.eye(64) if read is copy_out else x)
    for _ in range(2):
        with raises("kernel-fault", "fence.proxy.async", instruction, "write by thread", "read by"):
            kernel(x, out, is_fenced=False, target=target)


@pytest.mark.parametrize(("target", "square", "instruction"), PRODUCTS)
def test_a_result_is_read_too_early(target, square, instruction, raises):
    @smalt.kernel(warps=4)
    def kernel(x, out):
        buffer = stage(x, "stores")
        smalt.sync_threads()
        square(buffer, out, waits=False)

    with raises("kernel-fault", instruction):
        kernel(np.ones((64, 64), np.float16), np.zeros((64, 64), np.float32), target=target)


@pytest.mark.parametrize("target", WITH_TMA)
def test_a_tensor_map_is_retargeted_between_fences(target):
    @smalt.kernel
    def fill(out, starts, workspace):
        buffer = smalt.shared((64, 64), smalt.bf16)
        for group in smalt.range(2):
            count = smalt.load(starts[group + 1]) - smalt.load(starts[group])
            rows = out.slice(0, smalt.load(starts[group]), count)
            tensor_map = smalt.make_tensor_map(rows.tile((0, 0), (64, 64)), buffer, workspace.tile((0,), (128,)))
            buffer[:] = group + 1
            smalt.sync_threads()

            @smalt.one_thread
            def _(count=count, rows=rows, tensor_map=tensor_map):
                for i in smalt.range((count + 63) // 64):
                    smalt.tma_store(rows.tile((i, 0), (64, 64)), buffer, tensor_map=tensor_map)
                smalt.tma_commit()
                smalt.tma_wait(0)

    out, memory = np.zeros((140, 64), BF16), np.zeros(256, np.uint8)
    arguments = out, np.int32([0, 5, 135]), memory[-memory.ctypes.data % 128 :]
    fill(*arguments, target=target)
    assert np.array_equal(out.T, np.tile(np.repeat([1, 2, 0], [5, 130, 5]), (64, 1)))
    ptx = fill.compile(*arguments, target=target).ptx
    steps = ["tensormap.replace", "tensormap::generic.release", "tensormap::generic.acquire", "cp.async.bulk.tensor"]
    assert sorted(steps, key=ptx.index) == steps


@pytest.mark.parametrize("target", WITH_TMA)
def test_a_barrier_expects_more_than_is_copied(target, raises):
    @smalt.kernel(warps=2)
    def kernel(x):
        buffer, landed = smalt.shared((16, 64), smalt.f16), smalt.Barriers(1, 1)

        @smalt.one_thread
        def _():
            landed[0].arrive_expecting(4096)
            smalt.tma_load(buffer, x.tile((0, 0), (16, 64)), landed[0])

        landed[0].wait(0)

    with raises("kernel-fault", "deadlock", "mbarrier", "2048", source="wait(0)"):
        kernel(np.ones((64, 64), np.float16), target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_a_barrier_expects_more_arrivals_than_come(target, raises):
    @smalt.kernel(warps=2)
    def kernel(x):
        landed = smalt.Barriers(1, 65)
        landed[0].arrive()
        landed[0].wait(0)

    with raises("kernel-fault", "deadlock", "mbarrier", "arrival", source="wait(0)"):
        kernel(np.ones(1), target=target)


@pytest.mark.parametrize("target", WITH_TMA)
def test_loader_warps_that_tma_leaves_idle_miss_no_phase(target):
    @smalt.kernel
    def kernel(odd, b, out):
        total, x = smalt.Accumulator((64, 64)), smalt.Ring().fetch(odd.tile((0, 0), (64, 64)))
        for (y,) in smalt.pipeline(b.tile_column(0, (64, 64)), stages=2):
            smalt.mma(total, x, y)
        out.tile((0, 0), (64, 64))[:] = total.value()

    random = seeded(target)
    odd, b, out = draw(random, 64, 66)[:, :64], draw(random, 640, 64), np.zeros((64, 64), np.float32)
    kernel(odd, b, out, target=target)
    assert_product(out, np.tile(odd, 10), b)


@pytest.mark.parametrize(("target", "roles"), [("sm_90a", 2), ("sm_100a", 3)])
def test_every_role_waits_for_the_prior_kernel_before_it_reads_a_size(target, roles):
    @smalt.kernel
    def kernel(steps, a, out):
        smalt.wait_for_prior_kernel()
        total, ring = smalt.Accumulator((64, 64)), smalt.Ring()
        for step in smalt.range(smalt.load(steps[0])):
            x = ring.fetch(a.tile((0, step), (64, 64)))
            smalt.mma(total, x, x.T)
        out.tile((0, 0), (64, 64))[:] = total.value()

    ptx = kernel.compile(np.int32([2]), *np.ones((2, 64, 128), np.float16), target=target).ptx
    assert re.findall(r"griddepcontrol.wait|ld.global", ptx) == ["griddepcontrol.wait", "ld.global"] * roles
