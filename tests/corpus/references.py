"""What the cases should compute, in float64 or in exact integers.

A reference takes the input buffers by name, then the case's args, and returns the output buffers by name.
"""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
FLOATS: dict[str, Any] = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}


def axpy(x: Array, y: Array, alpha: float) -> Arrays:
    return {"y": alpha * x + y}


def reverse(x: Array) -> Arrays:
    return {"y": x[..., ::-1]}


def row_sum(x: Array) -> Arrays:
    return {"y": x.sum(-1)}


def softmax(x: Array) -> Arrays:
    weight = np.exp(x - x.max(-1, keepdims=True))
    return {"y": weight / weight.sum(-1, keepdims=True)}


def layer_norm(x: Array, gain: Array, bias: Array, eps: float) -> Arrays:
    return {"y": (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * gain + bias}


def bin_stats(key: Array, x: Array, total: Array, count: Array, peak: Array) -> Arrays:
    slot = key.astype(int) % len(total)
    np.add.at(total, slot, x)
    np.add.at(count, slot, 1)
    np.maximum.at(peak, slot, key)
    return {"total": total, "count": count, "peak": peak}


def matmul(a: Array, b: Array, trans_a: bool, trans_b: bool, accumulate: bool, c: Array | None = None) -> Arrays:
    """Where c is also an input, whatever lies outside the product's corner of it must survive."""
    product = (a.T if trans_a else a) @ (b.T if trans_b else b)
    if c is None:
        return {"c": product}
    m, n = product.shape
    c[:m, :n] = c[:m, :n] + product if accumulate else product
    return {"c": c}


def matmul_scaled(a: Array, a_scale: Array, b: Array, b_scale: Array) -> Arrays:
    """Each scale covers a run of a row. They are [rows, runs], or in tiles of 128 rows by 4 runs."""

    def scaled(x: Array, scale: Array) -> Array:
        if scale.ndim > 2:
            scale = scale.reshape(*scale.shape[:2], 32, 4, 4).transpose(0, 3, 2, 1, 4).reshape(len(x), -1)
        product: Array = x * scale.repeat(x.shape[1] // scale.shape[1], axis=1)
        return product

    return {"c": scaled(a, a_scale) @ scaled(b, b_scale).T}


def rounded(x: Array, dtype: str) -> Array:
    """What cute_tcgen05.cu makes of an input."""
    if dtype in ("i8", "u8"):
        limited = np.clip(x, -5, 5).astype(np.float32)
        return np.rint(24 * limited if dtype == "i8" else 48 * np.abs(limited)).astype(np.float64)
    if dtype == "tf32":
        return ((x.astype(np.float32).view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32).astype(np.float64)
    if dtype == "ue8m0":
        return 2.0 ** np.rint(x)
    return (np.abs(x) if dtype == "ue4m3" else x).astype(FLOATS[dtype.removeprefix("u")]).astype(np.float64)


def kept_elements(picks: Array, dtype: str) -> Array:
    """Whether each element of a sparse A is kept: 1 of 2 for tf32, 2 pairs of 4 for e2m1, and else 2 of 4."""
    choices = [(0,), (1,)] if dtype == "tf32" else list(itertools.combinations(range(4), 2))
    masks = np.array([[unit in choice for unit in range(2 * len(choice))] for choice in choices])
    kept: Array = masks[np.abs(picks).astype(int) % len(choices)].repeat(2 if dtype == "e2m1" else 1, axis=2)
    return kept.reshape(len(picks), -1)[:, : picks.shape[1]]


def tensor_core_forms(
    a: Array, b: Array, d: Array, picks: Array, a_scales: Array, b_scales: Array, forms: list[str]
) -> Arrays:
    """A form is the types of A and B, any of sparse, negated and halving, and last the scales' type and run."""

    def result(a_type: str, b_type: str, *words: str) -> Array:
        left, right = rounded(a, a_type) * (-1 if "negated" in words else 1), rounded(b, b_type)
        if "sparse" in words:
            left = left * kept_elements(picks, a_type)
        if words and words[-1].isdigit():
            left, right = (
                x * rounded(scales, words[-2]).repeat(int(words[-1]), axis=1)[:, : x.shape[1]]
                for x, scales in ((left, a_scales), (right, b_scales))
            )
        total = d
        if a_type in ("i8", "u8"):
            total = (np.trunc(1000 * d.astype(np.float32)) + left @ right.T) / 1000
        else:
            for k in range(0, a.shape[1], 16):
                total = total * (0.5 if "halving" in words else 1) + left[:, k : k + 16] @ right[:, k : k + 16].T
        return total

    return {"c": np.stack([result(*form.split()) for form in forms])}


def narrow_casts(x: Array) -> Arrays:
    exponents = np.log2(np.abs(4 * x))
    floats = [rounded(4 * x, dtype) for dtype in ("e2m1", "e2m3", "e3m2")]
    return {"y": np.stack([*floats, 2 ** np.floor(exponents), 2 ** np.ceil(exponents)])}


def paired_arithmetic(x: Array) -> Arrays:
    """In exact fractions, since float64 would lose the tiny addend. Each result is rounded once, to the even."""

    def rows(dtype: str, tiny: float) -> list[Array]:
        limits = ml_dtypes.finfo(FLOATS[dtype])

        @np.vectorize(otypes=[object])
        def nearest(value: Fraction | float) -> Fraction:
            unit = Fraction(2) ** (max(math.frexp(value)[1] - 1, limits.minexp) - limits.nmant)
            return round(Fraction(value) / unit) * unit

        a, b, c = nearest(x)
        return [nearest(exact) for exact in (a + b, a - b, a * b, a * b + c, a * b + nearest(c * Fraction(tiny)))]

    return {"y": np.array(rows("f16", 2**-22) + rows("bf16", 2**-70), dtype=np.float64)}


def signed_nibbles(x: Array) -> Arrays:
    nibbles = np.stack([x % 16, x // 16 % 16], axis=-1).ravel()
    return {"y": np.stack([(nibbles + 8) % 16 - 8] * 2)}


def move_rows(x: Array, picks: Array) -> Arrays:
    rows = picks.astype(int) >> 4
    y = np.empty((len(picks), x.shape[1]))
    y[(7 * np.arange(len(y)) + 3) % len(y)] = np.where(((rows >= 0) & (rows < len(x)))[:, None], x[rows % len(x)], 0)
    return {"y": y}


def attention(q: Array, k: Array, v: Array, scale: float, causal: bool) -> Arrays:
    score = q @ k.swapaxes(-1, -2) * scale
    if causal:
        score = np.where(np.tri(*score.shape[-2:], dtype=bool), score, -np.inf)
    return {"o": softmax(score)["y"] @ v}


def repeated_product(a: Array, b: Array, count: int) -> Arrays:
    return {"c": np.stack([a @ b.T] * count)}


def small_integer_products(a: Array, b: Array, count: int) -> Arrays:
    """The operands are the low bits of a and b, as the types of each variant in cute_mma.cu read them."""

    def read(x: Array, dtype: str) -> Array:
        values = 1 << int(dtype[1])
        return (x + values // 2) % values - values // 2 if dtype[0] == "s" else x % values

    variants = ("s8 s8", "u8 u8", "s8 u8", "s4 s4", "u4 u4", "s4 u4")[:count]
    return {"c": np.stack([read(a, types[:2]) @ read(b, types[3:]).T for types in variants])}


def shift(x: Array, by: int) -> Arrays:
    steps = [by] * (x.ndim - 1) + [16 * by]
    padded = np.pad(x, [(abs(step), abs(step)) for step in steps])
    starts = [abs(step) + step for step in steps]
    return {"y": 2 * padded[tuple(slice(start, start + size) for start, size in zip(starts, x.shape, strict=True))]}


def transpose(x: Array, y: Array | int = 0) -> Arrays:
    return {"y": x.T + y}


def running_sum(x: Array) -> Arrays:
    return {"y": x.cumsum(0)}


def row_statistics(x: Array, bins: int) -> Arrays:
    counts = np.stack([np.bincount(row.astype(int) % bins, minlength=bins) for row in x])
    return {"sums": x.cumsum(1), "ordered": np.sort(x), "largest": x.argmax(1), "counts": counts}


def functions(x: Array) -> Arrays:
    size = np.abs(x) + 0.5
    rows = (
        np.sin(x), np.cos(x), np.exp(x), np.log(size), np.sqrt(size), size**-0.5, np.vectorize(math.erf)(x),
        1 / (1 + np.exp(-x)), np.floor(x), np.ceil(x), np.tanh(x), size**x, np.arctan(x), x.clip(-1, 1),
    )  # fmt: skip
    return {"y": np.stack(rows)}


def casts(x: Array) -> Arrays:
    floats = (np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
    types = (*floats, np.int8, np.int16, np.int64, np.float64)
    return {"y": np.stack([(16 * x).astype(dtype).astype(np.float64) for dtype in types])}


def intrinsics(x: Array) -> Arrays:
    """The rows of intrinsics.cu, from the CUDA manual's words for each function."""
    values = [int(value) for value in x]
    words = [value * 2654435761 % 2**32 for value in values]

    def signed(value: int, bits: int = 32) -> int:
        return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    def cut(value: int, digits: int, upward: bool = False) -> int:
        unit = 1 << max(value.bit_length() - digits, 0)
        return -(-value // unit) * unit if upward else value // unit * unit

    def lanes(test: Callable[[int], bool]) -> int:
        return sum(1 << lane for lane in range(32) if test(lane))

    def row(lane: int) -> list[int]:
        v, u, w = values[lane], words[lane], words[lane ^ 1]
        bytes_of = (w << 32 | u).to_bytes(8, "little")
        tf32_unit = 1 << max((u >> 8).bit_length() - 11, 0)
        return [
            u.bit_count(),
            32 - (u >> lane).bit_length(),
            int(f"{u:032b}"[::-1], 2),
            int.from_bytes(bytes(bytes_of[index] for index in (1, 6, 3, 4)), "little"),
            u * w >> 32,
            signed(u) * signed(w) >> 32,
            (w << 32 | u) >> lane,
            math.trunc(signed(u) / (v | 1)),
            (u << 32 | w) % (w | 1),
            (u << 32 | w) * (w << 32 | u) >> 80,
            v + sum(signed(bytes_of[index], 8) * signed(bytes_of[index + 4], 8) for index in range(4)),
            math.trunc(signed(u, 16) / signed(w | 1, 8)),
            math.floor(v / 8),
            math.ceil(v / 8),
            round(v / 8),
            cut(u >> 1, 24) % 2**32,
            cut(u >> 2, 24, upward=True),
            cut((u >> 17) * (w >> 17) + lane, 24),
            ((u >> 8) + tf32_unit // 2) // tf32_unit * tf32_unit,
            cut(u >> 17, 11),
            int(np.float16(v) * np.float16(7)),
            int(np.float32(3 * v).astype(ml_dtypes.bfloat16)),
            values[lane - 3 if lane % 16 >= 3 else lane],
            values[lane + 5 if lane < 27 else lane],
            values[lane // 8 * 8 + u % 8],
            lanes(lambda other: values[other] > 0),
            lanes(lambda other: values[other] % 4 == v % 4),
            sum(values),
            min(values[other] for other in range(32) if other % 2 == lane % 2),
            2 * any(value > 900 for value in values) + all(value > -900 for value in values),
            words[u % 32],
            (v + 1, v * 3, v ^ 5, -v, v * v, 7)[u % 6],
        ]

    return {"y": np.array([[signed(value) for value in row(lane)] for lane in range(32)], dtype=np.float64).T}


def atomic_kinds(x: Array) -> Arrays:
    v = x.astype(np.int64)
    total, ones = v.sum(), (v & 1).sum()
    bits = (np.bitwise_and.reduce(v | 0x5555), np.bitwise_or.reduce(v & 0x3333), np.bitwise_xor.reduce(v))
    return {
        "y": np.array([total, v.min(), v.max(), *bits, len(v) % 50, total, total, total, ones, ones], dtype=np.float64)
    }


REFERENCES: dict[str, Callable[..., Arrays]] = {
    function.__name__: function
    for function in (
        axpy,
        reverse,
        row_sum,
        softmax,
        layer_norm,
        bin_stats,
        matmul,
        matmul_scaled,
        tensor_core_forms,
        narrow_casts,
        paired_arithmetic,
        signed_nibbles,
        move_rows,
        attention,
        repeated_product,
        small_integer_products,
        shift,
        transpose,
        running_sum,
        row_statistics,
        functions,
        casts,
        intrinsics,
        atomic_kinds,
    )
}
