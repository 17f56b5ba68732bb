"""Each instruction against NumPy, on edge cases and random bits."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from small_kernel import Array, MakeKernel

COUNT = 512
TYPES: dict[str, Any] = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    **{f"s{bits}": np.dtype(f"i{bits // 8}").type for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"u{bits // 8}").type for bits in (8, 16, 32, 64)},
}


def samples(dtype: Any, seed: int) -> Array:
    generator = np.random.default_rng(seed)
    values = np.frombuffer(generator.bytes(COUNT * np.dtype(dtype).itemsize), dtype).copy()
    if np.issubdtype(dtype, np.integer):
        edges = np.array([0, 1, 2, 31, 32, 64, np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
        plain = generator.integers(0, 40, COUNT // 4)
    else:
        edges = np.array([0.0, -0.0, 1, 0.5, 2.5, np.inf, -np.inf, np.nan]).astype(dtype)
        plain = generator.standard_normal(COUNT // 4) * 50
    values[:64] = np.tile(edges, 8) if seed % 2 else np.repeat(edges, 8)
    values[64 : 64 + len(plain)] = plain.astype(dtype)
    return values


def wide(x: Array) -> Array:
    return x.astype(object if np.issubdtype(x.dtype, np.integer) else np.float64)


def sign(x: Array) -> Array:
    return np.where(np.signbit(x), -1.0, 1.0)


def saturated(x: Array, dtype: Any) -> Array:
    largest = float(ml_dtypes.finfo(dtype).max)
    return wide(x).clip(-largest, largest)


def to_integer(x: Array, dtype: Any) -> Array:
    return np.nan_to_num(wide(x)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)


def toward(x: Array, dtype: Any, limit: float) -> Array:
    nearest = x.astype(dtype)
    overshoots = wide(nearest) > x if limit < 0 else wide(nearest) < x
    return np.where(overshoots, np.nextafter(nearest, dtype(limit)), nearest)


# The opcode, the types of the result and the sources, and what it computes. An x2 type is two elements a register.
OPERATIONS: list[tuple[str, str, Callable[..., Array]]] = [
    *((f"add.{t}", f"{t} {t} {t}", np.add) for t in ("s16", "u32", "s64", "f16", "bf16", "f32", "f64")),
    *((f"sub.{t}", f"{t} {t} {t}", np.subtract) for t in ("s32", "u64", "f16x2", "f32")),
    *((f"mul.{t}", f"{t} {t} {t}", np.multiply) for t in ("f16x2", "bf16x2", "f32", "f64")),
    *((f"min.{t}", f"{t} {t} {t}", np.fmin) for t in ("s32", "u32", "s64", "s16x2", "f16", "f32")),
    *((f"max.{t}", f"{t} {t} {t}", np.fmax) for t in ("s32", "u16", "bf16x2", "f32", "f64")),
    ("max.NaN.f32", "f32 f32 f32", np.maximum),
    ("min.NaN.f32", "f32 f32 f32", np.minimum),
    ("abs.s32", "s32 s32", np.abs),
    ("max.f32", "f32 f32 f32 f32", lambda a, b, c: np.fmax(a, np.fmax(b, c))),
    ("min.xorsign.abs.f32", "f32 f32 f32", lambda a, b: np.fmin(abs(a), abs(b)) * sign(a) * sign(b)),
    ("mul.lo.s32", "s32 s32 s32", np.multiply),
    ("mul.hi.s32", "s32 s32 s32", lambda a, b: wide(a) * wide(b) >> 32),
    ("mul.hi.u64", "u64 u64 u64", lambda a, b: wide(a) * wide(b) >> 64),
    ("mul.wide.s32", "s64 s32 s32", lambda a, b: wide(a) * wide(b)),
    ("mad.wide.u32", "u64 u32 u32 u64", lambda a, b, c: a.astype(np.uint64) * b + c),
    ("add.sat.s32", "s32 s32 s32", lambda a, b: to_integer(wide(a) + wide(b), np.int32)),
    ("shl.b32", "u32 u32 u32", np.left_shift),
    ("shr.s32", "s32 s32 u32", lambda a, b: a >> b.clip(0, 31).astype(np.int32)),
    ("shr.u64", "u64 u64 u32", np.right_shift),
    ("bfe.u32", "u32 u32 u32 u32", lambda a, b, c: (wide(a) >> wide(b & 255)) & ((1 << wide(c & 255)) - 1)),
    ("xor.b64", "u64 u64 u64", np.bitwise_xor),
    ("div.rn.f32", "f32 f32 f32", np.divide),
    ("sqrt.rn.f64", "f64 f64", np.sqrt),
    ("rcp.rn.f32", "f32 f32", lambda a: 1 / a),
    ("mul.rm.f32", "f32 f32 f32", lambda a, b: toward(wide(a) * wide(b), np.float32, -np.inf)),
    ("fma.rn.f16", "f16 f16 f16 f16", lambda a, b, c: wide(a) * wide(b) + wide(c)),
    ("fma.rn.f32.bf16", "f32 bf16 bf16 f32", lambda a, b, c: wide(a) * wide(b) + wide(c)),
    ("set.lt.u32.f32", "s32 f32 f32", lambda a, b: -1 * (a < b)),
    ("set.geu.u32.f64", "s32 f64 f64", lambda a, b: -1 * ~(a < b)),
    *((f"cvt.rn.{t}.{f}", f"{t} {f}", lambda a: a) for t, f in (
        ("f16", "f32"), ("bf16", "f32"), ("f16", "f64"), ("f32", "f64"), ("f32", "s32"), ("f32", "u64"),
        ("f64", "s64"), ("f16", "s16"), ("bf16", "f16"), ("f16x2", "e4m3x2"), ("f16x2", "e5m2x2"),
    )),
    *((f"cvt.{t}.{f}", f"{t} {f}", lambda a: a) for t, f in (
        ("f32", "f16"), ("f32", "bf16"), ("f64", "f32"), ("s64", "s32"), ("u32", "u64"), ("s32", "s16"), ("u64", "u16"),
    )),
    ("cvt.rp.f32.f64", "f32 f64", lambda a: toward(a, np.float32, np.inf)),
    ("cvt.rm.f16.f32", "f16 f32", lambda a: toward(a, np.float16, -np.inf)),
    ("cvt.rn.satfinite.f16.f32", "f16 f32", lambda a: saturated(a, np.float16)),
    ("cvt.rn.relu.bf16.f32", "bf16 f32", lambda a: np.maximum(a, 0)),
    ("cvt.rn.satfinite.e4m3x2.f16x2", "e4m3x2 f16x2", lambda a: saturated(a, TYPES["e4m3"])),
    ("cvt.rn.satfinite.e5m2x2.f16x2", "e5m2x2 f16x2", lambda a: saturated(a, TYPES["e5m2"])),
    ("cvt.rni.s32.f32", "s32 f32", lambda a: to_integer(np.rint(a), np.int32)),
    ("cvt.rzi.u16.f16", "u16 f16", lambda a: to_integer(np.trunc(a), np.uint16)),
    ("cvt.rmi.f64.f64", "f64 f64", np.floor),
    ("cvt.sat.u16.s32", "u16 s32", lambda a: a.clip(0, 65535)),
    ("cvt.sat.f32.f32", "f32 f32", lambda a: np.nan_to_num(a).clip(0, 1)),
]  # fmt: skip


def evaluate(kernel: MakeKernel, opcode: str, types: list[str], sources: list[Array]) -> Array:
    """Operand i lies at 4096 i of `data`, and the result is the first."""
    per_thread = 2 if types[0].endswith("x2") else 1
    data = np.zeros((4, 4096), np.uint8)
    lines, names = [], []
    for index, name in enumerate(types):
        size = per_thread * np.dtype(TYPES[name.removesuffix("x2")]).itemsize
        names.append({2: "%h", 4: "%r", 8: "%d"}[size] + str(index))
        lines.append(f"mad.wide.u32 %d{4 + index}, %t, {size}, %g;")
        if index == 0:
            store = f"st.global.b{8 * size} [%d4], {names[0]};"
        else:
            data[index, : sources[index - 1].nbytes] = sources[index - 1].view(np.uint8)
            lines.append(f"ld.global.b{8 * size} {names[-1]}, [%d{4 + index}+{4096 * index}];")
    body = "\n".join([*lines, f"{opcode} {', '.join(names)};", store])
    done = kernel(body, threads=COUNT // per_thread, data=data, target="sm_100a")
    return done.result(TYPES[types[0].removesuffix("x2")])[:COUNT]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("opcode", "types", "definition"), OPERATIONS, ids=[row[0] for row in OPERATIONS])
def test_matches_numpy(kernel: MakeKernel, opcode: str, types: str, definition: Callable[..., Array]) -> None:
    result, *inputs = (TYPES[name.removesuffix("x2")] for name in types.split())
    sources = [samples(dtype, seed) for seed, dtype in enumerate(inputs)]
    # NumPy's fmin and fmax treat a signalling NaN differently from a quiet one, and PTX does not.
    sources = [np.where(x != x, np.array(np.nan).astype(x.dtype), x) for x in sources]
    found = evaluate(kernel, opcode, types.split(), sources)
    np.testing.assert_array_equal(wide(found), wide(definition(*sources).astype(result)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ex2_is_within_the_manuals_two_units_in_the_last_place(kernel: MakeKernel) -> None:
    x = samples(np.float32, 0)
    found, wanted = evaluate(kernel, "ex2.approx.f32", ["f32", "f32"], [x]), np.exp2(wide(x)).astype(np.float32)
    assert np.array_equal(np.isnan(found), np.isnan(x))
    np.testing.assert_array_max_ulp(found[~np.isnan(x)], wanted[~np.isnan(x)], 2)


def test_carries_make_wide_sums(kernel: MakeKernel) -> None:
    body = """
      mad.wide.u32 %d0, %t, 16, %g; ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%d0];
      add.cc.u32 %r4, %r0, %r2; addc.u32 %r5, %r1, %r3; sub.cc.u32 %r6, %r0, %r2; subc.u32 %r7, %r1, %r3;
      st.global.v4.b32 [%d0], {%r4, %r5, %r6, %r7};"""
    data = samples(np.uint64, 1)
    found = kernel(body, threads=COUNT // 2, data=data).result(np.uint64)
    assert np.array_equal(found[::2], data[::2] + data[1::2]) and np.array_equal(found[1::2], data[::2] - data[1::2])


def test_vprintf(kernel: MakeKernel) -> None:
    text = ", ".join(map(str, b"%d: %5.2f %llx%%\n\0"))
    module = f""".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
      .global .b8 format[] = {{{text}}};"""
    body = """
      .local .align 8 .b8 values[24]; .param .b64 first; .param .b64 second; .param .b32 count;
      st.local.b32 [values], %t; st.local.f64 [values+8], 2.5; st.local.b64 [values+16], 0xabc00000000;
      cvta.global.u64 %d0, format; cvta.local.u64 %d1, values;
      st.param.b64 [first], %d0; st.param.b64 [second], %d1;
      call (count), vprintf, (first, second);"""
    printed = kernel(body, module=module, threads=2).run().stdout
    assert printed.startswith("0:  2.50 abc00000000%\n1:  2.50 abc00000000%\n")
