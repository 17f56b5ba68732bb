"""Operators as JAX functions, through XLA's foreign function interface."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from . import _arrays, _native
from ._native import Device, Tensor
from ._operator import Operator, is_array

_Run = Callable[[list[Tensor], list[Tensor], Any, int | None], None]

# A compiled program names its call by a number. It may run at any later time, so none is ever dropped.
_calls: list[tuple[_Run, Any]] = []
_numbers: dict[object, int] = {}

jax.ffi.register_ffi_target("smalt", _native._xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target("smalt", _native._xla_handler(True), platform="CUDA")


def run(number: int, arrays: list[Tensor], results: list[Tensor], stream: int) -> None:
    """XLA's handler calls this."""
    launch, target = _calls[number]
    launch(arrays, results, target, stream or None)


def _is_at_hand(array: Any) -> bool:
    """Whether it is whole in the host's memory, and so needs no compiled program."""
    if isinstance(array, jax.core.Tracer):
        return False
    return not isinstance(array, jax.Array) or [device.platform for device in array.devices()] == ["cpu"]


def _dry_device(target: Any) -> Device:
    name = Device.best().target if jax.default_backend() == "gpu" else getattr(target, "target", target)
    return Device.dry(name) if name else Device.dry()


def _varying_axes(array: Any) -> frozenset[str]:
    return frozenset(jax.typeof(array).manual_axis_type.varying)


def _made_varying(array: Any, axes: frozenset[str]) -> Any:
    missing = axes - _varying_axes(array)
    return jax.lax.pcast(array, tuple(missing), to="varying") if missing else array


def _summed_over_mesh(gradient: Any, array: Any) -> Any:
    """Each shard has its own part of the gradient of an array that they share."""
    shared = _varying_axes(gradient) - _varying_axes(array)
    return jax.lax.psum(gradient, tuple(shared)) if shared else gradient


def call(operator: Operator, inputs: list[Any], constants: dict[str, Any], target: Any) -> list[jax.Array]:
    arrays = [each for each in inputs if is_array(each)]
    others = [... if is_array(each) else each for each in inputs]
    results = [
        (tuple(shape), jax.dtypes.canonicalize_dtype(_arrays.DTYPE_NAMES[_arrays.dtype_of(dtype)]))
        for shape, dtype in operator.results(inputs, constants)
    ]

    def launch(arrays: list[Any], results: list[Any], target: Any, stream: int | None) -> None:
        given = iter(arrays)
        placing = {"target": target} if stream is None else {"target": target, "stream": stream}
        operator.launch(*(next(given) if each is ... else each for each in others), *results, **constants, **placing)

    if all(map(_is_at_hand, arrays)):
        made = [np.empty(shape, dtype) for shape, dtype in results]
        launch(arrays, made, target, None)
        model = next(each for each in arrays if isinstance(each, jax.Array))
        return [jax.device_put(each, next(iter(model.devices())) if model.committed else None) for each in made]

    # A mistake is then raised at the caller's line, not from inside the compiled program.
    dry = _dry_device(target)
    launch(
        [Tensor.empty(each.shape or (1,), _arrays.dtype_of(each.dtype), dry).read_only() for each in arrays],
        [Tensor.empty(shape or (1,), _arrays.dtype_of(dtype), dry) for shape, dtype in results],
        None,
        None,
    )
    key = (operator, target, *((type(each), each) for each in (*others, *constants.values())))
    if key not in _numbers:
        _calls.append(entry := (launch, target))
        _numbers[key] = _calls.index(entry)

    shapes = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in results]
    custom_call = jax.ffi.ffi_call("smalt", shapes, vmap_method="sequential")

    def forward(*arrays: Any) -> list[Any]:
        # Under shard_map, the results vary over every mesh axis that any input does.
        axes = frozenset[str]().union(*map(_varying_axes, arrays))
        made = custom_call(*(_made_varying(each, axes) for each in arrays), call=np.int64(_numbers[key]))
        return [_made_varying(each, axes) for each in made]

    def remember(*arrays: Any) -> tuple[list[Any], Any]:
        made = forward(*arrays)
        return made, (arrays, operator.kept_for_gradient(made))

    def backward(remembered: Any, gradients: list[Any]) -> tuple[Any, ...]:
        given = iter(remembered[0])
        inputs = [next(given) if each is ... else each for each in others]
        needed = [is_array(each) and jax.dtypes.issubdtype(each.dtype, np.floating) for each in inputs]
        made = operator.backward(gradients, inputs, remembered[1], needed, **constants, target=target)
        return tuple(
            None if gradient is None else _summed_over_mesh(gradient, each).astype(each.dtype)
            for gradient, each in zip(made, inputs, strict=True)
            if is_array(each)
        )

    function = jax.custom_vjp(forward)
    function.defvjp(remember, backward)
    return list(function(*arrays))
