import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any, overload

from . import _carry, _native
from ._errors import Error, add_fix
from ._guards import Guard, guards_of
from ._native import Conversion
from ._objects import package_of

LAUNCH_KEYWORDS = frozenset({"target", "stream", "blocks"})

Function = Callable[..., object]


@contextlib.contextmanager
def tracing(function: Function) -> Iterator[None]:
    """Lets the loops and branches of `function` carry their variables."""
    outer = vars(_carry.state).copy()
    vars(_carry.state).update(home=package_of(function), open=[], by_alias={})
    try:
        yield
    except TypeError as error:
        add_fix(error)
        raise
    finally:
        vars(_carry.state).update(outer)


def _specialize(
    function: Function, is_absent: list[bool], constants: dict[str, object]
) -> tuple[Callable[[list[object]], None], list[Guard]]:
    """What traces `function` for one kind of call, and the guards under which that stays right."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*is_absent, **constants)
    except TypeError as error:
        raise Error("invalid-argument", f"the kernel cannot take this call: {error}") from None
    for name, value in constants.items():
        if type(value).__hash__ is None or hasattr(value, "__dlpack__"):
            raise Error(
                "invalid-argument",
                f"`{name}` is a compile-time constant, which a {type(value).__name__} cannot be",
                "pass arrays by position, and a tuple in place of a list",
            )
    guards = guards_of(function, list(constants.values()))

    def trace(traced: list[object]) -> None:
        given = iter(traced)
        with tracing(function):
            result = function(*(None if absent else next(given) for absent in is_absent), **constants)
        if result is not None:
            raise Error(
                "invalid-argument",
                f"a kernel returns nothing, but this one returned a {type(result).__name__}",
                "store results to a tensor argument",
            )
        guards[:] = guards_of(
            function, list(constants.values())
        )  # What tracing itself changes is no reason to retrace.

    return trace, guards


class Kernel(_native._Launcher):
    """A function that is traced and compiled once for each signature and set of constants. See `kernel`."""

    __module__ = "smalt"

    def __init__(
        self,
        function: Function,
        *,
        name: str | None = None,
        warps: int = 0,
        cluster_blocks: int = 1,
        conversions: Conversion = Conversion.allowed,
    ) -> None:
        parameters = inspect.signature(function).parameters.values()
        if taken := LAUNCH_KEYWORDS & {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}:
            raise Error("invalid-argument", f"the keyword `{min(taken)}` belongs to the launch", "rename the parameter")
        positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        code = getattr(inspect.unwrap(function), "__code__", None)
        name = name or re.sub(r"^[\d_]*$|\W", "k", getattr(function, "__name__", "kernel"), flags=re.ASCII)
        file, line = (code.co_filename, code.co_firstlineno) if code else ("<kernel>", 1)
        specialize = functools.partial(_specialize, function)
        super().__init__(name, positional, warps, cluster_blocks, conversions, file, line, specialize)
        functools.update_wrapper(self, function, updated=())


@overload
def kernel(function: Function, /, **options: Any) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Kernel]: ...
def kernel(function: Function | None = None, /, **options: Any) -> object:
    """Makes a function a kernel. The options are `name`, `warps`, `cluster_blocks` and `conversions`.

    The function gets a `Ref` for each array that a call passes, a `Value` for each number, and None for None.
    Its keyword-only parameters are compile-time constants, as are the globals and variables that it captures.
    """
    return functools.partial(Kernel, **options) if function is None else Kernel(function, **options)
