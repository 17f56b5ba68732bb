"""The kernel library.

Each function takes arrays of NumPy, PyTorch, JAX or any library with DLPack, of any size and strides, and returns
the same kind. It runs where they live: on their GPU, or on the emulator, as the architecture that `target` names.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _arrays, _native
from ._native import Device
from ._operator import Describe, Operator, Result, operator

__all__ = ["attention", "matmul", "rms_norm", "softmax"]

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


def _launch_matmul(*arrays: Any, out_dtype: str | None, **options: Any) -> None:
    _native._matmul(*arrays, out_dtype=_arrays.dtype_of(out_dtype) if out_dtype else None, **options)  # type: ignore[misc]


@_library(_launch_matmul)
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
    if out_dtype is None and _arrays.is_torch(out):
        out_dtype = out.dtype  # type: ignore[union-attr]
    name = None if out_dtype is None else _arrays.spelling_of(out_dtype)
    return _run(_matmul, out, target, a, b, bias, activation=activation, out_dtype=name)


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
