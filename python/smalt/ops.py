"""The kernel library.

Each function takes arrays of NumPy, PyTorch, JAX or any library with DLPack, of any size and strides, and returns
the same kind. It runs where they live: on their GPU, or on the emulator, as the architecture that `target` names.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _arrays, _native
from ._native import Device
from ._operator import Describe, Operator, Result, operator

__all__ = [
    "arrange_scales",
    "attention",
    "compress_sparse",
    "matmul",
    "rms_norm",
    "scaled_matmul",
    "softmax",
    "sparse_matmul",
]

Array = TypeVar("Array")
Target = str | Device | None


def _run(op: Operator, out: Array | None, target: Target, *inputs: Any, **constants: Any) -> Array:
    if out is None:
        return cast(Array, op(*inputs, target=target, **constants))
    if _arrays.is_torch(out):
        from . import _torch

        if _torch.is_watched([*inputs, out]):
            return cast(Array, _torch.copy_into(cast(Any, out), op(*inputs, target=target, **constants)))
    op.launch(*inputs, out, target=target, **constants)
    return out


def _library(launch: Callable[..., object]) -> Callable[[Describe], Operator]:
    def define(describe: Describe) -> Operator:
        describe.__name__ = describe.__name__.lstrip("_")
        return operator(launch)(describe)

    return define


def _with_out_dtype(launch: Callable[..., object]) -> Callable[..., object]:
    """PyTorch's operators take a dtype only by name."""

    def run(*arrays: Any, out_dtype: str | None, **options: Any) -> None:
        launch(*arrays, out_dtype=_arrays.dtype_of(out_dtype) if out_dtype else None, **options)

    return run


def _name_of(out_dtype: object, out: Any) -> str | None:
    dtype = out.dtype if out_dtype is None and _arrays.is_torch(out) else out_dtype
    return None if dtype is None else _arrays.spelling_of(dtype)


@_library(_with_out_dtype(_native._matmul))
def _matmul(a: Any, b: Any, bias: Any, *, activation: str | None, out_dtype: str | None) -> Result:
    return (*a.shape[:-1], *b.shape[-1:]), out_dtype or a.dtype


def matmul(
    a: Array,
    b: Array,
    *,
    bias: Array | None = None,
    activation: str | None = None,
    out_dtype: object = None,
    out: Array | None = None,
    target: Target = None,
) -> Array:
    """activation(a b + bias) for f16 or bf16 matrices, summed in f32. The activation is "relu", "gelu" or "silu"."""
    return _run(_matmul, out, target, a, b, bias, activation=activation, out_dtype=_name_of(out_dtype, out))


@_library(_with_out_dtype(_native._scaled_matmul))
def _scaled_matmul(a: Any, b: Any, a_scales: Any, b_scales: Any, *, out_dtype: str | None) -> Result:
    return (*a.shape[:-1], *b.shape[-1:]), out_dtype or "bf16"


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
        _arrange_scales(each, group_rows=128, target=target) if len(getattr(each, "shape", ())) == 2 else each
        for each in (a_scales, b_scales)
    ]
    return _run(_scaled_matmul, out, target, a, b, *scales, out_dtype=_name_of(out_dtype, out))


@_library(_native._arrange_scales)
def _arrange_scales(scales: Any, *, group_rows: int) -> Result:
    return _native._arranged_shape(scales.shape, int(group_rows)), scales.dtype


def arrange_scales(scales: Array, *, group_rows: int = 128, target: Target = None) -> Array:
    """(rows, blocks along K) of scales, in the form that the tensor cores read."""
    return cast(Array, _arrange_scales(scales, group_rows=group_rows, target=target))


@_library(_native._compress_sparse)
def _compress_sparse(dense: Any) -> list[Result]:
    values, metadata = _native._compressed_shapes(dense.shape, _arrays.dtype_of(dense.dtype))
    return [(values, dense.dtype), (metadata, "u8")]


def compress_sparse(dense: Array) -> tuple[Array, Array]:
    """The values and metadata of a matrix with at most 2 nonzeros in each 4 elements of a row (of 32 bits, 1 in 2)."""
    return cast(tuple[Array, Array], _compress_sparse(dense))


@_library(_with_out_dtype(_native._sparse_matmul))
def _sparse_matmul(values: Any, metadata: Any, b: Any, *, out_dtype: str | None, tf32: bool) -> Result:
    dtype = _arrays.dtype_of(b.dtype)
    return (*values.shape[:-1], *b.shape[-1:]), out_dtype or (
        "i32" if not dtype.is_float else "bf16" if dtype.bits == 8 else dtype
    )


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
    return _run(_sparse_matmul, out, target, *a, b, out_dtype=_name_of(out_dtype, out), tf32=tf32)


@_library(_native._attention)
def _attention(q: Any, k: Any, v: Any, *, causal: bool, scale: float | None) -> Result:
    return q.shape, q.dtype


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    out: Array | None = None,
    target: Target = None,
) -> Array:
    """softmax(scale q k^T) v over (batch, heads, length, head size), in f16 or bf16.

    `q` may have a multiple of the heads of `k` and `v`. The scale is 1 / sqrt(head size) by default. When causal,
    the last query sees every key, and each before it one fewer.
    """
    return _run(_attention, out, target, q, k, v, causal=bool(causal), scale=scale)


@_library(_native._softmax)
def _softmax(x: Any) -> Result:
    return x.shape, x.dtype


def softmax(x: Array, *, out: Array | None = None, target: Target = None) -> Array:
    """Along the last axis, computed in f32."""
    return _run(_softmax, out, target, x)


@_library(_native._rms_norm)
def _rms_norm(x: Any, weight: Any, *, eps: float) -> Result:
    return x.shape, x.dtype


def rms_norm(x: Array, weight: Array, eps: float = 1e-6, *, out: Array | None = None, target: Target = None) -> Array:
    """x / sqrt(mean(x^2) + eps) * weight along the last axis, computed in f32."""
    return _run(_rms_norm, out, target, x, weight, eps=eps)
