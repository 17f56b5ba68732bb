import json
import operator
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from attention import attention
from matmul_gelu import main as run_example
from matmul_gelu import matmul_gelu

import smalt


def whole(ref):
    return ref.tile((0,) * ref.rank, [ref.fixed_extent(axis) for axis in range(ref.rank)])


def evaluate(function, expected, *inputs):
    def kernel(out, *refs):
        smalt.store(whole(out), function(*(smalt.load(whole(ref)) for ref in refs)))

    out = np.zeros_like(expected)
    smalt.kernel(kernel)(out, *inputs)
    return out


def test_the_example():
    run_example()


def test_attention_in_python():
    random = np.random.default_rng(1)
    q, k, v = (
        random.standard_normal((1, heads, n, 64)).astype(np.float16) for heads, n in [(4, 70), (2, 300), (2, 300)]
    )
    out = np.empty_like(q)
    attention(q, k, v, out, 0.125, d=64)
    weights = np.exp(q.astype(np.float64) @ k.repeat(2, 1).swapaxes(2, 3) * 0.125)
    np.testing.assert_allclose(out, weights / weights.sum(-1, keepdims=True) @ v.repeat(2, 1), atol=2e-3)


NAMES = ["add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge"]


@pytest.mark.parametrize("name", NAMES)
def test_operators_mean_what_they_do_in_numpy(name):
    apply = getattr(operator, name)
    x, y = np.array([7, -7, 8, -8, 3], np.int32), np.array([2, 2, -4, -3, 3], np.int32)
    for function in (apply, lambda a, b: apply(a, np.int32(-4)), lambda a, b: apply(9, b)):
        expected = function(x, y).astype(np.float32)
        np.testing.assert_allclose(evaluate(function, expected, x, y), expected, rtol=2**-22)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint8])
def test_unary_operators(dtype):
    x = np.array([0, 1, 5, 100], dtype)
    for function in (operator.invert, abs, lambda a: (a << 1) >> 2, lambda a: ~(a > 1) * a, lambda a: (a & 7) ** 2):
        np.testing.assert_array_equal(evaluate(function, function(x), x), function(x))


KEYS = [np.s_[1], np.s_[-1], np.s_[:, 2], np.s_[1:3, ::2], np.s_[..., -3:], np.s_[2, None, :99], np.s_[:-1, None, 1]]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_subscripts_mean_what_they_do_in_numpy(key):
    x = np.arange(32, dtype=np.float32).reshape(4, 8)
    np.testing.assert_array_equal(evaluate(lambda tile: tile[key], x[key], x), x[key])

    out = np.zeros_like(x[key])
    smalt.kernel(lambda x, out: smalt.store(whole(out), smalt.load(whole(x)[key])))(x, out)
    np.testing.assert_array_equal(out, x[key])


@pytest.mark.parametrize("key", [np.s_[::-1], np.s_[:, 6:1:-2], np.s_[:1:5], np.s_[3::2, ::-3]], ids=str)
def test_a_tile_is_sliced_in_any_steps(key):
    x = np.arange(32, dtype=np.float32).reshape(4, 8)
    np.testing.assert_array_equal(evaluate(lambda tile: tile[key], x[key], x), x[key])


def test_many_small_matrices_take_only_their_size_in_shared_memory():
    def order_pairs(tile):
        pairs = smalt.reshape(tile, (2, 512, 2, 1))
        a, b = pairs[:, :, :1], pairs[:, :, 1:]
        return smalt.reshape(smalt.concatenate([smalt.minimum(a, b), smalt.maximum(a, b)], 2), (2, 1024))

    x, out = np.random.default_rng(0).random((2, 2, 1024), np.float32)
    smalt.kernel(lambda x, out: smalt.store(whole(out), order_pairs(smalt.load(whole(x)))))(x, out, target="sm_89")
    np.testing.assert_array_equal(out, np.sort(x.reshape(2, 512, 2)).reshape(2, 1024))


def test_subscripts_of_run_time_extents():
    @smalt.kernel
    def kernel(x, out, start):
        out[0, 0:4] = smalt.load(x[-1, 2:6])
        out[1].tile((0,), (4,))[...] = smalt.load(x[start, start:].tile((0,), (4,)))
        out[2, :2] = smalt.load(x[0, -3:-1])

    x, out = np.arange(24, dtype=np.int32).reshape(4, 6), np.zeros((3, 4), np.int32)
    kernel(x, out, 3)
    assert out.tolist() == [[20, 21, 22, 23], [21, 22, 23, 0], [3, 4, 0, 0]]


@pytest.mark.parametrize("name", ["sum", "max", "argmin"])
def test_a_reduction_with_no_axis_takes_all(name):
    x, out = -np.random.default_rng(0).permutation(120).reshape(3, 8, 5) - 1, np.zeros(1, np.int64)
    smalt.kernel(lambda x, out: smalt.store(out[0], getattr(smalt, name)(smalt.load(x.tile((0, 0, 0), (4, 8, 5))))))(
        x, out
    )
    assert out[0] == getattr(np, name)(x)


def test_4_bit_floats_move_between_threads():
    x = np.uint8([0x10, 0x32, 0x54, 0xB9])
    wanted = np.float32([0, 0.5, 1, 1.5, 2, 3, -0.5, -1.5])[::-1]
    np.testing.assert_array_equal(
        evaluate(lambda t: smalt.bitcast(t, smalt.e2m1)[::-1].astype(smalt.f32), wanted, x), wanted
    )


def test_blocks_stride_over_a_range_of_64_bit_bounds():
    @smalt.kernel
    def mark(end, out):
        for i in smalt.range(smalt.block_index(), smalt.load(end[0]), smalt.block_count()):
            out[i] = smalt.block_index()

    mark(np.array(7), out := np.full(8, -1), blocks=3)
    assert out.tolist() == [0, 1, 2, 0, 1, 2, 0, -1]


def test_atomics_that_do_not_commute_keep_their_order():
    @smalt.kernel
    def update(y, old):
        smalt.atomic(smalt.Atomic.add, y.tile((0, 0), (16, 16)), 1)
        old.tile((0,), (16,))[:] = smalt.atomic(smalt.Atomic.exchange, y[:, 0].tile((0,), (16,)), 5)

    update(y := np.zeros((16, 16), np.int32), old := np.zeros(16, np.int32))
    assert np.all(y[:, 0] == 5) and np.all(old == 1)


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda x, tile: x.tile(((0,),), (8,)), "unpack"),
        (lambda x, tile: x[:8] * 2, "load"),
        (lambda x, tile: smalt.store(x[:8], x[8:16]), "load"),
        (lambda x, tile: smalt.exp(x[:8]), "load"),
        (lambda x, tile: tile.astype(np.float16), "smalt.f16"),
        (lambda x, tile: smalt.max(tile, 0.0), "maximum"),
        (lambda x, tile: smalt.store(x[0], smalt.when(True, lambda: 1)), "select"),
    ],
)
def test_a_mistaken_type_comes_with_a_fix(mistake, fix):
    with pytest.raises(TypeError, match=f"fix: .*{fix}"):
        smalt.kernel(lambda x: mistake(x, smalt.load(x[:8])))(np.ones(16, np.float32))


def test_none_and_arguments_by_name():
    @smalt.kernel
    def kernel(x, bias, out, step=1):
        out[0] = smalt.load(x[0]) + (0 if bias is None else smalt.load(bias[0])) + step

    one, out = np.ones(1, np.float32), np.zeros(1, np.float32)
    for call, expected in [
        (lambda: kernel(one, None, out), 2),
        (lambda: kernel(one, out=out, bias=one * 10), 12),
        (lambda: kernel(one, None, out, step=np.float32(0.5)), 1.5),
        (lambda: kernel(one, None, out, 2**40), 2**40),
    ]:
        call()
        assert out[0] == expected


def test_printing_goes_to_pythons_output(capsys):
    smalt.kernel(lambda x: smalt.print("got {}", [smalt.load(x[0])]))(np.array([42], np.int32))
    assert capsys.readouterr().out == "got 42\n"


def hopper_matmul(a, b, c):
    """examples/hopper_matmul.h, line for line."""
    m, n, k, stages, chunk, warps = 128, 256, 64, 4, 64, 8
    a_stages = smalt.shared((stages, m, k), smalt.bf16)
    b_stages = smalt.shared((stages, k, n), smalt.bf16, is_column_major=True)
    chunks = smalt.shared((2, m, chunk), smalt.bf16)
    full, empty = smalt.Barriers(stages, 1), smalt.Barriers(stages, 2 * warps)
    over, left = smalt.divide, smalt.remainder
    rows = over(c.shape[0] + (2 * m - 1), 2 * m)
    columns = over(c.shape[1] + (n - 1), n)
    steps = over(a.shape[1] + (k - 1), k)

    def for_each_tile(visit):
        number = over(smalt.block_index(), 2)

        @smalt.while_loop(lambda: number < rows * columns)
        def _():
            nonlocal number
            i = left(number, rows) * 2 + smalt.cluster_rank()
            visit(i, over(number, rows))
            number += over(smalt.block_count(), 2)

    def fetch():
        count = 0

        @for_each_tile
        def _(i, j):
            nonlocal count
            for step in smalt.range(steps):
                stage = left(count, stages)
                empty[stage].wait(over(count, stages) ^ 1)
                full[stage].arrive_expecting((m + n) * k * 2)
                smalt.tma_load(a_stages[stage], a.tile((i, step), (m, k)), full[stage])
                smalt.tma_load(b_stages[stage], b.tile((step, j), (k, n)), full[stage], multicast=True)
                count += 1

    def release(count):
        @smalt.one_lane_per_warp
        def _():
            for block in (0, 1):
                empty[left(count, stages)].arrive_in(block, smalt.Handover.signal_only)

    def compute():
        count = 0

        @for_each_tile
        def _(i, j):
            nonlocal count
            total = smalt.Accumulator((m, n))
            for step in smalt.range(steps):
                stage = left(count, stages)
                full[stage].wait(over(count, stages))
                smalt.wgmma_fence()
                smalt.wgmma(total, a_stages[stage], b_stages[stage])
                smalt.wgmma_commit()
                smalt.wgmma_wait(1)
                smalt.when(step > 0, lambda: release(count - 1))
                count += 1
            smalt.wgmma_wait(0)
            smalt.when(steps > 0, lambda: release(count - 1))
            for part in range(n // chunk):
                smalt.one_thread(lambda: smalt.tma_wait_read(1))
                smalt.sync_threads()
                chunks[part % 2] = total.value()[:, part * chunk : (part + 1) * chunk]
                smalt.sync_threads()

                @smalt.one_thread
                def _():
                    smalt.tma_store(c.tile((i, j * (n // chunk) + part), (m, chunk)), chunks[part % 2])
                    smalt.tma_commit()

        smalt.one_thread(lambda: smalt.tma_wait_read(0))

    smalt.specialize([smalt.Role(warps, 232, compute), smalt.Role(4, 40, lambda: smalt.one_thread(fetch))])


def instructions(ptx):
    return [line for line in ptx.splitlines() if not line.lstrip().startswith((".loc", ".file"))]


def dry(*shape, target="sm_90a"):
    return smalt.Tensor.empty(shape, smalt.bf16, smalt.Device.dry(target))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_attention_gives_the_ptx_of_cpp(build, target):
    expected = subprocess.check_output([build / "smalt", "compile", "attention", "--target", target], text=True)
    tensors = [dry(1, 1, 512, 128, target=target) for _ in range(4)]
    assert instructions(attention.compile(*tensors, 1.0, n=128 if target == "sm_90a" else 64).ptx) == instructions(
        expected
    )


def test_matmuls_give_the_ptx_of_cpp(build):
    def from_cpp(name):
        return instructions(subprocess.check_output([build / "tests/print_ptx", name], text=True))

    a, b, c = dry(512, 512), dry(512, 512), dry(512, 512)
    assert instructions(matmul_gelu.compile(a, b, dry(512), c).ptx) == from_cpp("matmul_gelu")
    assert instructions(smalt.kernel(hopper_matmul, cluster_blocks=2).compile(a, b.T, c).ptx) == from_cpp(
        "hopper_matmul"
    )


def test_an_error_names_the_python_line(raises):
    @smalt.kernel
    def kernel(a, b):
        acc = smalt.Accumulator((64, 64))
        for x, y in smalt.pipeline(a.tile_row(0, (64, 32)), b.tile_column(0, (32, 128))):
            smalt.mma(acc, x, y)

    with raises("shape-mismatch", "make the accumulator 64 x 128", source="smalt.mma(acc, x, y)") as caught:
        kernel(np.zeros((64, 64), np.float16), np.zeros((64, 128), np.float16))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert "shape-mismatch" in smalt.explain(caught.value.code)


def test_a_fault_names_the_python_line(raises):
    @smalt.kernel
    def kernel(out):
        buffer = smalt.shared((32, 32), smalt.f32)
        buffer[...] = 1
        whole(out)[...] = smalt.load(buffer.T) + smalt.load(buffer)

    with raises("kernel-fault", "test_language.py", source="smalt.load(buffer") as caught:
        kernel(np.zeros((32, 32), np.float32))
    assert isinstance(caught.value, smalt.Fault) and caught.value.kind == "race"


def test_the_authors_own_exception_passes_through_and_leaves_the_kernel_usable(raises):
    @smalt.kernel
    def kernel(out, *, divisor):
        for i in smalt.range(2):
            out[i] = 6 // divisor

    out = np.zeros(2, np.int32)
    with pytest.raises(ZeroDivisionError):
        kernel(out, divisor=0)
    kernel(out, divisor=2)
    assert out.tolist() == [3, 3]
    with raises("misplaced-operation", source="smalt.iota"):
        smalt.iota((4,), 0)


def test_shapes_are_tuples(raises):
    assert smalt.tile_shape((1024, 128), (128, 128)) == (8, 1, 128, 128)
    assert smalt.tile_strides([2048, 32, 1], (8, np.int64(4))) == (2048, 256, 32, 4, 1)
    assert smalt.collapse_batch_dims((3, 128, 22)) == (128, 66)
    assert smalt.expand_batch_dims((128, 66), (3,)) == (3, 128, 22)
    with raises("not-divisible", "1024", source="tile_shape"):
        smalt.tile_shape((1000, 128), (128, 128))
    with raises("limit-exceeded", source="tile_shape"):
        smalt.tile_shape((2**70,), (1,))


def test_layouts_draw_themselves():
    layout = smalt.Layout.accumulator((64, 16), 4)
    assert layout == smalt.Layout((64, 16), layout.registers, layout.threads)
    memory = smalt.SharedLayout.swizzled((64, 16), 1, 2)
    for drawn in (layout, memory, smalt.draw(layout, memory)):
        assert "<svg" in drawn._repr_svg_()


def test_every_public_name_has_a_docstring_and_a_stub():
    stubs = Path(smalt._native.__file__).with_name("_native.pyi").read_text()
    for name, thing in vars(smalt).items():
        if callable(thing) and not name.startswith("_"):
            assert [line for line in thing.__doc__.splitlines() if line and not line.startswith(f"{name}(")], name
            assert name not in vars(smalt._native) or f" {name}" in stubs, name


def test_importing_loads_no_other_library(python):
    loaded = json.loads(python("import smalt, sys, json; print(json.dumps(list(sys.modules)))"))
    assert not {"numpy", "torch", "jax", "ml_dtypes"} & set(loaded)
