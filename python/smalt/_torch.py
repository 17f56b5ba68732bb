"""Operators as PyTorch's custom operators, `torch.ops.smalt.NAME`."""

import inspect
import re
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _arrays
from ._errors import Error
from ._operator import Operator, operators

_SCHEMA_TYPES = {"int": "SymInt", "float": "float", "bool": "bool", "str": "str"}
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)

_library = torch.library.Library("smalt", "FRAGMENT")
_names: set[str] = set()


def _schema_type(parameter: inspect.Parameter) -> str:
    words = re.findall(r"\w+", f"{parameter.annotation} {type(parameter.default).__name__}")
    return next((_SCHEMA_TYPES[word] for word in words if word in _SCHEMA_TYPES), "Tensor") + "?"


def _allocate(operator: Operator, inputs: list[Any], constants: dict[str, Any]) -> list[torch.Tensor]:
    model = next(each for each in inputs if isinstance(each, torch.Tensor))
    return [
        model.new_empty(shape, dtype=dtype if isinstance(dtype, torch.dtype) else _torch_dtype(dtype))
        for shape, dtype in operator.results(inputs, constants)
    ]


def _torch_dtype(dtype: object) -> Any:
    return getattr(torch, _arrays.DTYPE_NAMES[_arrays.dtype_of(dtype)])


def _run(operator: Operator, inputs: list[Any], constants: dict[str, Any], target: Any) -> list[torch.Tensor]:
    results = _allocate(operator, inputs, constants)
    operator.launch(*inputs, *results, **constants, target=target)
    return results


def register(operator: Operator) -> None:
    name = re.sub(r"\W", "_", operator.name, flags=re.ASCII)
    while name in _names:
        name += "_again"
    _names.add(name)
    parameters = [f"{_schema_type(each)} a{index}" for index, each in enumerate(operator.signature.parameters.values())]
    _library.define(f"{name}({', '.join(parameters)}, str? target) -> Tensor[]")

    def split(arguments: tuple[Any, ...]) -> tuple[list[Any], dict[str, Any]]:
        count = len(operator.positional)
        return list(arguments[:count]), dict(zip(operator.keywords, arguments[count:], strict=False))

    def run(*arguments: Any) -> list[torch.Tensor]:
        with torch.no_grad():
            return _run(operator, *split(arguments), arguments[-1])

    def remember(ctx: Any, inputs: tuple[Any, ...], output: list[torch.Tensor]) -> None:
        tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
        ctx.save_for_backward(*tensors, *operator.kept_for_gradient(output))
        ctx.others = [... if isinstance(each, torch.Tensor) else each for each in inputs]

    def backward(ctx: Any, gradients: list[torch.Tensor]) -> tuple[torch.Tensor | None, ...]:
        saved = iter(ctx.saved_tensors)
        arguments = tuple(next(saved) if each is ... else each for each in ctx.others)
        inputs, constants = split(arguments)
        needed = ctx.needs_input_grad[: len(inputs)]
        made = operator.backward(gradients, inputs, list(saved), needed, **constants, target=arguments[-1])
        return *made, *[None] * (len(arguments) - len(made))

    def batched(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[list[torch.Tensor], list[int]]:
        calls = [
            operator.torch_op(
                *(x if axis is None else x.select(axis, index) for x, axis in zip(arguments, axes, strict=False))
            )
            for index in range(info.batch_size)
        ]
        results = [torch.stack(parts) for parts in zip(*calls, strict=True)]
        return results, [0] * len(results)

    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"smalt::{name}", lambda *given: _allocate(operator, *split(given)), lib=_library)
    torch.library.register_autograd(f"smalt::{name}", backward, setup_context=remember, lib=_library)
    torch.library.register_vmap(f"smalt::{name}", batched, lib=_library)
    operator.torch_op = getattr(torch.ops.smalt, name).default


def is_watched(arguments: list[Any]) -> bool:
    """Whether PyTorch must see the call. Its dispatcher takes several times as long as a launch."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state():
        return True
    has_grad = torch.is_grad_enabled()
    return torch._C._are_functorch_transforms_active() or any(
        type(each) not in _PLAIN_TYPES or (has_grad and each.requires_grad) or each.is_meta or each.is_neg()
        for each in arguments
        if isinstance(each, torch.Tensor)
    )


def copy_into(out: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    """`copy_` alone would broadcast, convert and change device."""
    if (out.shape, out.dtype, out.device) != (result.shape, result.dtype, result.device):
        raise Error(
            "shape-mismatch" if out.shape != result.shape else "invalid-argument",
            f"out must be {tuple(result.shape)} {result.dtype} on {result.device}",
            "pass such a tensor, or none",
        )
    return out.copy_(result)


def call(operator: Operator, inputs: list[Any], constants: dict[str, Any], target: Any) -> list[torch.Tensor]:
    # PyTorch would take the tangent of a custom operator to be zero.
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(each).tangent is not None for each in inputs if isinstance(each, torch.Tensor)
    ):
        raise Error("invalid-argument", f"{operator.name} has no forward-mode gradient", "use backward mode")
    if not is_watched(inputs):
        return _run(operator, inputs, constants, target)
    return list(operator.torch_op(*inputs, *constants.values(), getattr(target, "target", target)))


for _operator in operators:
    register(_operator)
