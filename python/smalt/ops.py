"""The kernel library.

Each function takes arrays of NumPy, PyTorch, JAX or any library with DLPack, of any size and strides, and returns
the same kind. It runs where they live: on their GPU, or on the emulator, as the architecture that `target` names.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _arrays, _library, _native
from ._guards import Guard, guards_of
from ._kernel import tracing
from ._native import Device, Value
from ._operator import Operator, Result

__all__ = [
    "arrange_scales",
    "attention",
    "compress_sparse",
    "fused_matmul",
    "grouped_matmul",
    "layer_norm",
    "matmul",
    "pack_weights",
    "packed_attention",
    "paged_attention",
    "quantized_matmul",
    "rms_norm",
    "scaled_matmul",
    "softmax",
    "sparse_matmul",
]

Array = TypeVar("Array")
Target = str | Device | None


def _is_watched(arrays: list[Any]) -> bool:
    if not _arrays.is_torch(arrays[-1]):
        return False
    from . import _torch

    return _torch.is_watched(arrays)


def _copy_into(out: Any, result: Any) -> Any:
    from . import _torch

    return _torch.copy_into(out, result)


def _run(op: Operator, out: Array | None, target: Target, *inputs: Any, **constants: Any) -> Array:
    if out is None:
        return cast(Array, op(*inputs, target=target, **constants))
    if _is_watched([*inputs, out]):
        return cast(Array, _copy_into(out, op(*inputs, target=target, **constants)))
    op.launch(*inputs, out, target=target, **constants)
    return out


def _attend(op: Operator, out: Any, return_lse: bool, target: Target, *inputs: Any, **constants: Any) -> Any:
    if out is None or _is_watched([*inputs, out]):
        result, logs = op(*inputs, target=target, **constants)
        out = result if out is None else _copy_into(out, result)
    else:
        logs = _arrays.empty_like(out, *op.results(inputs, constants)[1]) if return_lse else None
        op.launch(*inputs, out, logs, target=target, **constants)
    return (out, logs) if return_lse else out


def _name_of(out_dtype: object, out: Any) -> str | None:
    dtype = out.dtype if out_dtype is None and _arrays.is_torch(out) else out_dtype
    return None if dtype is None else _arrays.spelling_of(dtype)


def matmul(
    a: Array,
    b: Array,
    *,
    bias: Array | None = None,
    activation: str | None = None,
    residual: Array | None = None,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    tf32: bool = False,
    tune: bool = False,
    out_dtype: object = None,
    out: Array | None = None,
    target: Target = None,
) -> Array:
    """activation(a b * a_scale * b_scale + bias) + residual, for (..., M, K) and (..., K, N).

    Both are f16, bf16, f32, 8-bit floats or 8-bit integers; f32 keeps its accuracy unless `tf32`. The other arrays
    broadcast to the result, but a vector of `a_scale` has an element for each row. The activation is "relu", "gelu"
    or "silu". With `tune`, the first call of a shape times several kernels, and the fastest is remembered.
    """
    inputs, name = (a, b, bias, residual, a_scale, b_scale), _name_of(out_dtype, out)
    return _run(_library.matmul, out, target, *inputs, activation=activation, out_dtype=name, tf32=tf32, tune=tune)


def fused_matmul(epilogue: Callable[..., Value]) -> Operator:
    """Makes `epilogue(tile, *extras)`, in the tile language, the operator `(a, b, *extras, out_dtype=None)`.

    It gets each tile of a b, and the same tile of each extra array, which broadcasts to the result. Floats come as f32.
    """
    variants: list[tuple[list[Guard], _native._Epilogue]] = []

    def trace(tile: Value, extras: list[Value]) -> Value:
        with tracing(epilogue):
            return epilogue(tile, *extras)

    def launch(a: Any, b: Any, *arrays: Any, out_dtype: object, **placing: Any) -> None:
        known = next((made for guards, made in variants if _native._guards_hold(guards)), None)
        if known is None:
            variants.append((guards_of(epilogue, []), known := _native._Epilogue(trace)))
        _native._fused_matmul(known, a, b, list(arrays[:-1]), arrays[-1], **placing)

    @functools.wraps(epilogue)
    def describe(a: Any, b: Any, *extras: Any, out_dtype: str | None) -> Result:
        return _library.product_shape(a, b), out_dtype or _library.product_dtype(a, *extras)

    parameter = inspect.Parameter
    extras = [f"extra_{name}" for name in list(inspect.signature(epilogue).parameters)[1:]]
    cast(Any, describe).__signature__ = inspect.Signature(
        [parameter(name, parameter.POSITIONAL_ONLY) for name in ("a", "b", *extras)]
        + [parameter("out_dtype", parameter.KEYWORD_ONLY, default=None, annotation=str)]
    )
    return Operator(launch, describe)


def pack_weights(weights: Array, bits: int) -> Array:
    """K x N weights, which are int8 and fit 4 or 8 `bits`, in the form that `quantized_matmul` reads."""
    return cast(Array, _library.pack_weights(weights, bits=bits))


def quantized_matmul(
    a: Array,
    packed: Array,
    scales: Array,
    *,
    bias: Array | None = None,
    activation: str | None = None,
    residual: Array | None = None,
    tune: bool = False,
    out_dtype: object = None,
    out: Array | None = None,
    target: Target = None,
) -> Array:
    """a (weights * scales), finished as `matmul` is. `a` and the (groups, N) scales are both f16 or both bf16.

    There is one group, or each covers the same multiple of 32 rows of the weights.
    """
    options = {"activation": activation, "out_dtype": _name_of(out_dtype, out), "tune": tune}
    return _run(_library.quantized_matmul, out, target, a, packed, scales, bias, residual, **options)


def grouped_matmul(
    a: Array, b: Array, group_sizes: Array, *, out_dtype: object = None, out: Array | None = None, target: Target = None
) -> Array:
    """Multiplies each run of `group_sizes[g]` rows of `a` (M, K) by `b[g]` (K, N). Rows in no group give zeros."""
    return _run(_library.grouped_matmul, out, target, a, b, group_sizes, out_dtype=_name_of(out_dtype, out))


def scaled_matmul(
    a: Array,
    b: Array,
    a_scales: Array,
    b_scales: Array,
    *,
    out_dtype: object = None,
    out: Array | None = None,
    target: Target = "sm_100a",
) -> Array:
    """(a * a_scales) (b * b_scales) on Blackwell, for MXFP8, MXFP4 and NVFP4. Bytes stand for pairs of 4-bit floats.

    Scales are (M or N, blocks along K), or what `arrange_scales` makes of that.
    """
    scales = [
        arrange_scales(each, target=target) if len(getattr(each, "shape", ())) == 2 else each
        for each in (a_scales, b_scales)
    ]
    return _run(_library.scaled_matmul, out, target, a, b, *scales, out_dtype=_name_of(out_dtype, out))


def arrange_scales(scales: Array, *, group_rows: int = 128, target: Target = None) -> Array:
    """(rows, blocks along K) of scales, in the form that the tensor cores read."""
    return cast(Array, _library.arrange_scales(scales, group_rows=group_rows, target=target))


def compress_sparse(dense: Array) -> tuple[Array, Array]:
    """The values and metadata of a matrix with at most 2 nonzeros in each 4 elements of a row (of 32 bits, 1 in 2)."""
    return cast(tuple[Array, Array], _library.compress_sparse(dense))


def sparse_matmul(
    a: tuple[Array, Array],
    b: Array,
    *,
    tf32: bool = False,
    out_dtype: object = None,
    out: Array | None = None,
    target: Target = "sm_100a",
) -> Array:
    """a b on Blackwell, where `a` is from `compress_sparse`. Operands of f32 need `tf32`, and lose precision to it."""
    return _run(_library.sparse_matmul, out, target, *a, b, out_dtype=_name_of(out_dtype, out), tf32=tf32)


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    return_lse: bool = False,
    out: Array | None = None,
    target: Target = None,
) -> Any:
    """softmax(scale q k^T) v over (batch, heads, length, head size), in f16 or bf16.

    `q` may have a multiple of the heads of `k` and `v`. The scale is 1 / sqrt(head size) by default. When causal,
    the last query sees every key, and each before it one fewer. With a `window`, each sees only the last that many of
    those. `return_lse` also returns the natural log of each query's sum of exponentials.
    """
    return _attend(
        _library.attention, out, return_lse, target, q, k, v, causal=bool(causal), scale=scale, window=window
    )


def packed_attention(
    q: Array,
    k: Array,
    v: Array,
    query_offsets: Array,
    key_offsets: Array | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    return_lse: bool = False,
    out: Array | None = None,
    target: Target = None,
) -> Any:
    """`attention` over (tokens, heads, head size), where sequence s has the tokens offsets[s] up to offsets[s + 1].

    The keys' offsets are the queries' by default.
    """
    inputs = q, k, v, query_offsets, query_offsets if key_offsets is None else key_offsets
    return _attend(
        _library.packed_attention, out, return_lse, target, *inputs, causal=bool(causal), scale=scale, window=window
    )


def paged_attention(
    q: Array,
    k_pages: Array,
    v_pages: Array,
    block_table: Array,
    lengths: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    return_lse: bool = False,
    out: Array | None = None,
    target: Target = None,
) -> Any:
    """`attention` with caches of (pages, page size, heads, head size), where the page size is a multiple of 16.

    Sequence b has the first `lengths[b]` keys of the pages `block_table[b]`.
    """
    inputs = q, k_pages, v_pages, block_table, lengths
    return _attend(
        _library.paged_attention, out, return_lse, target, *inputs, causal=bool(causal), scale=scale, window=window
    )


def softmax(x: Array, *, out: Array | None = None, target: Target = None) -> Array:
    """Along the last axis, computed in f32."""
    return _run(_library.softmax, out, target, x)


def rms_norm(x: Array, weight: Array, eps: float = 1e-6, *, out: Array | None = None, target: Target = None) -> Array:
    """x / sqrt(mean(x^2) + eps) * weight along the last axis, computed in f32."""
    return _run(_library.norm, out, target, x, weight, None, eps=eps, centred=False)


def layer_norm(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    out: Array | None = None,
    target: Target = None,
) -> Array:
    """(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias along the last axis, computed in f32."""
    return _run(_library.norm, out, target, x, weight, bias, eps=eps, centred=True)
