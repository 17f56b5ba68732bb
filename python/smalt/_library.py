"""The operators behind `smalt.ops`, and their gradients."""

from collections.abc import Callable
from typing import Any

from . import _arrays, _native
from ._errors import Error
from ._operator import Result, operator


def _with_out_dtype(launch: Callable[..., object]) -> Callable[..., object]:
    """PyTorch's operators take a dtype only by name."""

    def run(*arrays: Any, out_dtype: str | None, **options: Any) -> None:
        launch(*arrays, out_dtype=_arrays.dtype_of(out_dtype) if out_dtype else None, **options)

    return run


def _converted(array: Any, model: Any) -> Any:
    return array.to(model.dtype) if _arrays.is_torch(array) else array.astype(model.dtype)


def _rows_of(array: Any) -> Any:
    rows = 1
    for extent in array.shape[:-1]:
        rows *= extent
    return array.reshape(rows, array.shape[-1])


def _summed_to(array: Any, model: Any) -> Any:
    """The gradient of broadcasting `model` to the shape of `array`."""
    shape = (1,) * (array.ndim - model.ndim) + tuple(model.shape)
    axes = tuple(axis for axis, extent in enumerate(shape) if extent == 1 and array.shape[axis] != 1)
    return (array.sum(axes) if axes else array).reshape(model.shape)


def product_shape(a: Any, b: Any) -> tuple[Any, ...]:
    """Shapes that do not fit are left for the launch to explain."""
    left, right = tuple(a.shape[:-2]), tuple(b.shape[:-2])
    left, right = (1,) * (len(right) - len(left)) + left, (1,) * (len(left) - len(right)) + right
    return (*(y if x == 1 else x for x, y in zip(left, right, strict=True)), *a.shape[-2:-1], *b.shape[-1:])


def product_dtype(factor: Any, *joining: Any, has_fractions: bool = False) -> Any:
    dtype = _arrays.dtype_of(factor.dtype)
    if dtype.bits > 8:
        return factor.dtype
    floats = (_arrays.dtype_of(each.dtype).is_float for each in (factor, *joining) if hasattr(each, "dtype"))
    return "bf16" if has_fractions or any(floats) else "i32"


@operator(_with_out_dtype(_native._matmul))
def matmul(
    a: Any,
    b: Any,
    bias: Any,
    residual: Any,
    a_scale: Any,
    b_scale: Any,
    *,
    activation: str | None,
    out_dtype: str | None,
    tf32: bool,
    tune: bool,
) -> Result:
    dtype = out_dtype or product_dtype(
        a, bias, residual, a_scale, b_scale, has_fractions=activation in ("gelu", "silu")
    )
    return product_shape(a, b), dtype


@operator(_native._activation_backward)
def activation_backward(gradient: Any, a: Any, b: Any, bias: Any, *, activation: str, tf32: bool) -> Result:
    return gradient.shape, a.dtype


@matmul.gradient
def _(
    gradient: Any,
    a: Any,
    b: Any,
    bias: Any,
    residual: Any,
    *scales: Any,
    activation: str | None,
    tf32: bool,
    target: Any,
) -> tuple[Any, ...]:
    if any(each is not None for each in scales) or _arrays.dtype_of(a.dtype).bits == 8:
        raise Error("invalid-argument", "a matmul with scales or of 8 bits has no gradient", "detach its inputs")

    def times(x: Any, y: Any) -> Any:
        return matmul(
            x, y, None, None, None, None, activation=None, out_dtype=None, tf32=tf32, tune=False, target=target
        )

    if activation in (None, "none"):
        inner = _converted(gradient, a)
    else:
        inner = activation_backward(gradient, a, b, bias, activation=activation, tf32=tf32, target=target)
    left, right = (_rows_of(a), _rows_of(inner)) if b.ndim == 2 else (a, inner)
    return (
        lambda: _summed_to(times(inner, b.swapaxes(-1, -2)), a),
        lambda: _summed_to(times(left.swapaxes(-1, -2), right), b),
        lambda: _summed_to(_converted(inner, bias), bias),
        lambda: _summed_to(gradient, residual),
        None,
        None,
    )


@operator(_native._pack_weights)
def pack_weights(weights: Any, *, bits: int) -> Result:
    return _native._packed_shape(weights.shape, int(bits)), "i32"


@operator(_with_out_dtype(_native._quantized_matmul))
def quantized_matmul(
    a: Any,
    packed: Any,
    scales: Any,
    bias: Any,
    residual: Any,
    *,
    activation: str | None,
    out_dtype: str | None,
    tune: bool,
) -> Result:
    return (*a.shape[:-1], *scales.shape[-1:]), out_dtype or a.dtype


@operator(_with_out_dtype(_native._grouped_matmul))
def grouped_matmul(a: Any, b: Any, group_sizes: Any, *, out_dtype: str | None) -> Result:
    return (*a.shape[:-1], *b.shape[-1:]), out_dtype or product_dtype(a)


@operator(_with_out_dtype(_native._grouped_contraction))
def grouped_contraction(a: Any, b: Any, group_sizes: Any, *, out_dtype: str | None) -> Result:
    return (*group_sizes.shape[:1], *a.shape[-1:], *b.shape[-1:]), out_dtype or product_dtype(a)


@grouped_matmul.gradient
def _(gradient: Any, a: Any, b: Any, group_sizes: Any, *, target: Any) -> tuple[Any, ...]:
    inner = _converted(gradient, a)
    return (
        lambda: grouped_matmul(inner, b.swapaxes(-1, -2), group_sizes, out_dtype=None, target=target),
        lambda: grouped_contraction(a, inner, group_sizes, out_dtype=None, target=target),
        None,
    )


@operator(_with_out_dtype(_native._scaled_matmul))
def scaled_matmul(a: Any, b: Any, a_scales: Any, b_scales: Any, *, out_dtype: str | None) -> Result:
    return (*a.shape[:-1], *b.shape[-1:]), out_dtype or "bf16"


@operator(_native._arrange_scales)
def arrange_scales(scales: Any, *, group_rows: int) -> Result:
    return _native._arranged_shape(scales.shape, int(group_rows)), scales.dtype


@operator(_native._compress_sparse)
def compress_sparse(dense: Any) -> list[Result]:
    values, metadata = _native._compressed_shapes(dense.shape, _arrays.dtype_of(dense.dtype))
    return [(values, dense.dtype), (metadata, "u8")]


@operator(_with_out_dtype(_native._sparse_matmul))
def sparse_matmul(values: Any, metadata: Any, b: Any, *, out_dtype: str | None, tf32: bool) -> Result:
    return (*values.shape[:-1], *b.shape[-1:]), out_dtype or product_dtype(b)


def _attended(q: Any) -> list[Result]:
    return [(q.shape, q.dtype), (q.shape[:-1] or (1,), "f32")]


@operator(_native._attention)
def attention(q: Any, k: Any, v: Any, *, causal: bool, scale: float | None, window: int | None) -> list[Result]:
    return _attended(q)


@operator(_native._packed_attention)
def packed_attention(
    q: Any,
    k: Any,
    v: Any,
    query_offsets: Any,
    key_offsets: Any,
    *,
    causal: bool,
    scale: float | None,
    window: int | None,
) -> list[Result]:
    return _attended(q)


@operator(_native._paged_attention)
def paged_attention(
    q: Any, k: Any, v: Any, block_table: Any, lengths: Any, *, causal: bool, scale: float | None, window: int | None
) -> list[Result]:
    return _attended(q)


@operator(_native._attention_backward)
def attention_backward(
    gradient: Any,
    log_gradient: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    logs: Any,
    *,
    causal: bool,
    scale: float | None,
    window: int | None,
) -> list[Result]:
    return [(each.shape, each.dtype) for each in (q, k, v)]


@attention.gradient
def _(gradients: Any, *inputs: Any, result: Any, causal: bool, scale: Any, window: Any, target: Any) -> Any:
    return attention_backward(*gradients, *inputs, *result, causal=causal, scale=scale, window=window, target=target)


@operator(_native._softmax)
def softmax(x: Any) -> Result:
    return x.shape, x.dtype


@operator(_native._softmax_backward)
def softmax_backward(gradient: Any, result: Any) -> Result:
    return result.shape, result.dtype


@softmax.gradient
def _(gradient: Any, x: Any, *, result: Any, target: Any) -> Any:
    return softmax_backward(gradient, result, target=target)


@operator(_native._norm)
def norm(x: Any, weight: Any, bias: Any, *, eps: float, centred: bool) -> Result:
    return x.shape, x.dtype


def _launch_norm_backward(gradient: Any, x: Any, weight: Any, bias: Any, *results: Any, **options: Any) -> None:
    _native._norm_backward(gradient, x, weight, results[0], results[1], None if bias is None else results[2], **options)


@operator(_launch_norm_backward)
def norm_backward(gradient: Any, x: Any, weight: Any, bias: Any, *, eps: float, centred: bool) -> list[Result]:
    return [(each.shape, each.dtype) for each in (x, weight, bias) if each is not None]


@norm.gradient
def _(gradient: Any, x: Any, weight: Any, bias: Any, *, eps: float, centred: bool, target: Any) -> tuple[Any, ...]:
    for_x, *rest = norm_backward(_rows_of(gradient), _rows_of(x), weight, bias, eps=eps, centred=centred, target=target)
    return for_x.reshape(x.shape), rest[0], rest[-1]
