"""Traced loops and branches."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar, overload

from . import _native
from ._bytecode import loop_at, names_of
from ._carry import Carry
from ._errors import Error
from ._native import Ref, TileSequence, Value
from ._places import Global, Local, Place

Item = TypeVar("Item")
Body = Callable[[], object]

_SUSPENDS = 0x20 | 0x80 | 0x200  # The flags of generators and coroutines.


class Loop(Generic[Item]):
    """A loop of the kernel, for a `for` statement. Its Python body runs once, to be traced."""

    def __init__(self, open_scope: Callable[[], Item]) -> None:
        self._open_scope = open_scope

    def __iter__(self) -> Iterator[Item]:
        frame = sys._getframe(1)
        code = frame.f_code
        names = loop_at(code, frame.f_lasti)
        if names is None or code.co_flags & _SUSPENDS:
            raise Error(
                "host-control-flow",
                "a traced loop has no items until the kernel runs, so only a `for` statement of a plain function "
                "can walk it",
                "write `for i in smalt.range(n):` with no enumerate, zip or generator, or unroll with Python's range",
            )
        # A function that the body calls may rebind what it shares with this one.
        shared = {*code.co_cellvars, *code.co_freevars}
        changing = sorted(names.live & (names.assigned | shared) | names.assigned & set(code.co_freevars))
        assigned = names.assigned | names_of(code).assigned_by_inner
        places: list[tuple[Place, bool]] = [(Local(frame, name), name in assigned) for name in changing]
        places += [(Global(frame.f_globals, name), False) for name in sorted(names_of(code).globals)]
        return self._once(Carry(places, [Local(frame, name) for name in sorted(names.live.difference(changing))]))

    def _once(self, carry: Carry) -> Iterator[Item]:
        item = self._open_scope()
        scope = _native._current_scope()
        carry.begin()
        yield item
        if _native._current_scope() == scope:  # Otherwise a `break` has left one open, as closing reports.
            carry.end()
        _native._close_scope(scope)
        carry.finish()


def range(begin: Value | int, end: Value | int | None = None, step: Value | int = 1) -> Loop[Value]:
    """A loop with run-time bounds, as Python's `range`. The step is positive."""
    first, last = (0, begin) if end is None else (begin, end)
    return Loop(lambda: _native._open_range(first, last, step))


def tiles(tensor: Ref, shape: Sequence[int], *, cluster_blocks: int = 2) -> Loop[tuple[Value, ...]]:
    """The index of every tile of `tensor`, shared among persistent blocks in an order that suits the L2 cache."""
    return Loop(lambda: tuple(_native._open_tiles(tensor, shape, cluster_blocks)))


def pipeline(*sequences: TileSequence, stages: int = 0) -> Loop[tuple[Ref, ...]]:
    """Walks the sequences in step, giving each step's tiles in shared memory while later ones load."""
    return Loop(lambda: tuple(_native._open_pipeline(sequences, stages)))


def _trace_bodies(trace: Callable[..., None], *bodies: Callable[..., object]) -> None:
    """Calls `trace` on the bodies, made to carry what they rebind with `nonlocal` out of their scopes."""
    carry = Carry((), [Global({"the body": body}, "the body") for body in bodies])

    def wrapped(body: Callable[..., object]) -> Callable[..., object]:
        def run(*arguments: object) -> object:
            scope = _native._current_scope()
            carry.begin()
            result = body(*arguments)
            if _native._current_scope() == scope:
                carry.end()
            return result

        return run

    trace(*map(wrapped, bodies))
    carry.finish()


@overload
def when(condition: Value | bool) -> Callable[[Body], None]: ...
@overload
def when(condition: Value | bool, then: Body, otherwise: Body | None = None) -> None: ...
def when(condition: Value | bool, then: Body | None = None, otherwise: Body | None = None) -> object:
    """Runs a branch if the scalar `condition` holds. With no branches, this is a decorator for the first."""
    if then is None:
        return lambda body: when(condition, body, otherwise)
    _trace_bodies(functools.partial(_native._when, condition), then, *([otherwise] if otherwise else []))
    return None


@overload
def while_loop(condition: Callable[[], Value]) -> Callable[[Body], None]: ...
@overload
def while_loop(condition: Callable[[], Value], body: Body) -> None: ...
def while_loop(condition: Callable[[], Value], body: Body | None = None) -> object:
    """Repeats `body` for as long as `condition` gives true. With no body, this is a decorator for it."""
    if body is None:
        return lambda body: while_loop(condition, body)
    _trace_bodies(_native._while_loop, condition, body)
    return None


def one_thread(body: Body) -> None:
    """Runs scalar code in one thread of the role, always the same. It also works as a decorator."""
    _trace_bodies(_native._one_thread, body)


def one_lane_per_warp(body: Body) -> None:
    """Runs scalar code in one lane of each warp of the role. It also works as a decorator."""
    _trace_bodies(_native._one_lane_per_warp, body)


class WorkStealing(_native._WorkStealing):
    """A loop over the blocks that this one takes over, on Blackwell. `warps` of each block walk it."""

    __module__ = "smalt"

    def for_each(self, body: Callable[[Value], object], *, asks: bool = True) -> None:
        """Calls `body` on the block's own index, and then on each that it takes over. Exactly one role `asks`."""
        _trace_bodies(functools.partial(self._for_each, asks), body)
