import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from . import _arrays
from ._errors import Error

Result = tuple[Sequence[Any], Any]
"""A shape and a dtype."""
Describe = Callable[..., Result | list[Result]]

operators: list["Operator"] = []


def is_array(argument: object) -> bool:
    """NumPy's scalars are numbers."""
    return hasattr(argument, "__dlpack__") or _arrays.is_jax(argument)


class Operator:
    """A kernel as a function that returns new arrays of its caller's kind. See `operator`."""

    __module__ = "smalt"

    def __init__(self, launch: Callable[..., object], describe: Describe) -> None:
        self.launch = launch
        self.describe = describe
        self.name: str = describe.__name__
        self.signature = inspect.signature(describe)
        parameters = self.signature.parameters.values()
        self.positional = tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
        self.keywords = tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)
        self.defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        if len(self.positional) + len(self.keywords) != len(parameters):
            raise Error("invalid-argument", f"{self.name} takes *args or **kwargs", "name each of its parameters")
        self.torch_op: Any = None
        self._gradient: Callable[..., Any] | None = None
        self._gradient_keywords: set[str] = set()
        functools.update_wrapper(self, describe, updated=())
        operators.append(self)
        if "smalt._torch" in sys.modules:
            sys.modules["smalt._torch"].register(self)

    def __call__(self, *arguments: Any, target: Any = None, **keywords: Any) -> Any:
        """Runs where the arrays live. `target` is the architecture to emulate for those on the host."""
        given = {**self.defaults, **keywords}
        rest = self.positional[len(arguments) :]
        if len(arguments) > len(self.positional) or not {*rest, *self.keywords} <= given.keys():
            raise TypeError(f"{self.name} takes {self.signature}")
        if unknown := keywords.keys() - {*rest, *self.keywords}:
            raise TypeError(f"{self.name} got an unexpected argument {min(unknown)!r}")
        inputs = [*arguments, *(given[name] for name in rest)]
        constants = {name: given[name] for name in self.keywords}

        if any(_arrays.is_torch(each) for each in inputs):
            from . import _torch

            results = _torch.call(self, inputs, constants, target)
        elif any(_arrays.is_jax(each) for each in inputs):
            from . import _jax

            results = _jax.call(self, inputs, constants, target)
        else:
            results = self._call_directly(inputs, constants, target)
        return results[0] if len(results) == 1 else tuple(results)

    def gradient(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A decorator that gives the operator a backward pass, for PyTorch's autograd and `jax.grad`.

        `function` takes the result's gradient (a tuple for several) and the positional arguments, and returns a
        gradient for each of those: an array, None, or a function that makes one if it is needed. It also gets
        those of the keywords `result`, `target` and the operator's own that it names.
        """
        parameters = inspect.signature(function).parameters.values()
        self._gradient = function
        self._gradient_keywords = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
        return function

    def kept_for_gradient(self, results: Sequence[Any]) -> Sequence[Any]:
        return results if "result" in self._gradient_keywords else ()

    def backward(
        self, gradients: Sequence[Any], inputs: Sequence[Any], kept: Sequence[Any], needed: Sequence[bool], **given: Any
    ) -> list[Any]:
        """A gradient or None for each input. `given` is the constants, with `target`."""
        if self._gradient is None:
            raise Error(
                "invalid-argument",
                f"{self.name} has no gradient",
                "detach its inputs, or wrap them in jax.lax.stop_gradient; your own operator can have a .gradient",
            )
        given["result"] = kept[0] if len(kept) == 1 else tuple(kept)
        keywords = {name: value for name, value in given.items() if name in self._gradient_keywords}
        made = self._gradient(gradients[0] if len(gradients) == 1 else tuple(gradients), *inputs, **keywords)
        made = made if isinstance(made, tuple | list) else [made]
        if len(made) != len(inputs):
            raise Error(
                "invalid-argument",
                f"the gradient of {self.name} returned {len(made)} values for {len(inputs)} positional arguments",
                "return None for each that has no gradient",
            )
        return [
            (each() if callable(each) else each) if needs else None for each, needs in zip(made, needed, strict=True)
        ]

    def results(self, inputs: Sequence[Any], constants: dict[str, Any]) -> list[Result]:
        for name, each in zip(self.positional, inputs, strict=True):
            if not (each is None or hasattr(each, "shape") or hasattr(each, "__float__")):
                raise Error("invalid-argument", f"{name} is a {type(each).__name__}, not an array or a number")
        described = self.describe(*inputs, **constants)
        return described if isinstance(described, list) else [described]

    def _call_directly(self, inputs: list[Any], constants: dict[str, Any], target: Any) -> list[Any]:
        # An array that offers only DLPack has no shape to describe results by.
        inputs = [
            _arrays.import_array(each, None)[0] if is_array(each) and not hasattr(each, "shape") else each
            for each in inputs
        ]
        model = next(filter(is_array, inputs), None)
        if model is None:
            raise Error("invalid-argument", f"{self.name} was given no array", "pass those of NumPy, PyTorch or JAX")
        results = [_arrays.empty_like(model, shape, dtype) for shape, dtype in self.results(inputs, constants)]
        self.launch(*inputs, *results, **constants, target=target)
        return results


def operator(launch: Callable[..., object]) -> Callable[[Describe], Operator]:
    """Makes a kernel an operator of NumPy, PyTorch and JAX, which works under `torch.compile` and `jax.jit`.

    The decorated function takes the operator's arguments, and returns the (shape, dtype) of its result or a list
    of them. `launch`, a kernel or a function that calls some, gets the positional arguments, then the results,
    then the keywords with `target`. Annotate the parameters that are not arrays as int, float, bool or str.
    """
    return functools.partial(Operator, launch)
