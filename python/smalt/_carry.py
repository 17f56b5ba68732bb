"""Makes Python's rebinding of a name act as the C++ language's assignment to a variable.

A traced body runs once. Before it, each place that it might rebind gets an alias of a traced variable. After it,
whatever is in that place is assigned to the variable. Any other change that a later iteration, or the code after
the body, could see is refused.

Padding leaves a variable as the last assignment left it, so earlier ones in the body matter too. One of those shows
when its value is next used, while the place still holds it.
"""

import threading
from collections.abc import Iterable

from . import _native
from ._errors import Error
from ._native import Accumulator, Ref, TensorMemory, Value
from ._objects import ATOMS, hidden_state_of
from ._places import MISSING, Global, Part, Place, bound_parts, keys_of, parts_of, reachable_from

_MAX_DEPTH = 32


class _Variable:
    def __init__(self, initial: Value | float, place: Place) -> None:
        self.contents = Value(initial)
        self.alias = self.contents
        self.place = place
        self.is_assigned = False
        self.marked: Value | None = None

    def assign(self, value: Value | float) -> None:
        if value is not self.alias:
            _native._assign(self.contents, value)
            self.is_assigned = True


class _State(threading.local):
    """Of the trace that this thread is making."""

    def __init__(self) -> None:
        self.home = ""
        self.open: list[Carry] = []
        self.by_alias: dict[int, _Variable] = {}


state = _State()


def _is_traced(thing: object) -> bool:
    return isinstance(thing, Value | Ref | Accumulator | TensorMemory) or (
        isinstance(thing, tuple | list) and any(map(_is_traced, thing))
    )


class Carry:
    def __init__(self, places: Iterable[tuple[Place, bool]], fixed: Iterable[Place] = ()) -> None:
        """`places` say whether the body assigns to each. It cannot rebind `fixed` ones, only change their parts."""
        self._variables: list[tuple[_Variable, Place]] = []
        self._new: list[tuple[_Variable, Place, object]] = []
        self._others: list[tuple[Place, object, list[object]]] = []
        self._opaque: list[tuple[Place, object, object]] = []
        self._visits: dict[int, int] = {}
        self._aliases: set[int] = set()
        self._originals: list[tuple[Part, object, object]] = []
        for place, is_assigned in places:
            self._watch(place, 0, lifts_numbers=is_assigned)
        for place in fixed:
            self._watch(place, 0, is_fixed=True)
        # A number that was first reached by one way may have become a variable by another.
        self._others = [each for each in self._others if type(each[1]) not in ATOMS or each[0].read() is each[1]]
        self._tiles = [pair for pair in self._variables if pair[0].contents.shape]

    def _watch(self, place: Place, depth: int, *, lifts_numbers: bool = False, is_fixed: bool = False) -> None:
        thing = place.read()
        if thing is MISSING or depth > _MAX_DEPTH:
            return
        if isinstance(thing, Value) or (lifts_numbers and isinstance(thing, int | float)):
            if not is_fixed and id(thing) not in self._aliases:
                self._hold(place, thing)
            return
        self._others.append((place, thing, keys_of(thing)))
        if type(thing) in ATOMS:
            return
        if hidden := hidden_state_of(thing):
            self._opaque.append((place, thing, hidden))
        is_tuple = isinstance(thing, tuple)
        self._visits[id(thing)] = self._visits.get(id(thing), 0) + 1
        if self._visits[id(thing)] > 1 and not is_tuple:
            return
        for part in parts_of(place, thing):
            if not is_tuple and isinstance(part.read(), Value | tuple):
                self._originals.append((part, thing, part.read()))
            self._watch(part, depth + 1, lifts_numbers=lifts_numbers and is_tuple, is_fixed=is_fixed and is_tuple)
        for part in bound_parts(place, thing):
            self._watch(part, depth + 1, is_fixed=True)
        for outer, is_assigned in reachable_from(thing, state.home):
            self._watch(outer, depth + 1, lifts_numbers=is_assigned)

    def _hold(self, place: Place, value: Value | float) -> None:
        variable = self._known_variable(place, value)
        if variable is None:
            variable = _Variable(value, place)
            self._new.append((variable, place, value))
        else:
            _native._detach(variable.alias)
            variable.assign(value)
        self._variables.append((variable, place))
        self._lend(variable, place)

    @staticmethod
    def _known_variable(place: Place, value: Value | float) -> _Variable | None:
        """The one that the enclosing body or an earlier one has for this very place, as C++ would have."""
        if not isinstance(value, Value):
            return None
        known = [pair for pair in state.open[-1]._variables if pair[1].key == place.key] if state.open else []
        if earlier := state.by_alias.get(id(value)):
            known.append((earlier, earlier.place))
        marker = object()
        place.write(marker)
        for variable, other in known:
            contents = variable.contents
            if other.read() is marker and (contents.dtype, contents.shape) == (value.dtype, value.shape):
                return variable
        return None

    def _lend(self, variable: _Variable, place: Place) -> None:
        state.by_alias.pop(id(variable.alias), None)
        variable.alias = _native._alias(variable.contents)
        state.by_alias[id(variable.alias)] = variable
        self._aliases.add(id(variable.alias))
        place.write(variable.alias)

    def begin(self) -> None:
        state.open.append(self)

    def notice(self, operand: Value) -> None:
        for variable, place in self._tiles:
            is_new = operand is not variable.marked and _native._is_made_from(operand, variable.contents)
            if is_new and place.read() is operand:
                _native._mark_update(variable.contents, operand)
                variable.marked = operand

    def end(self) -> None:
        """Call it in the body's scope, after its last statement."""
        del state.open[state.open.index(self) :]
        for place, before, keys in self._others:
            self._check(place, before, keys)
        for place, thing, hidden in self._opaque:
            if hidden_state_of(thing) != hidden:
                raise _refusal(
                    place, f"it is a {type(thing).__name__}", "keep that state in Values, or unroll the loop"
                )
        values = [place.read() for _, place in self._variables]
        # Other names for a variable keep what it holds now. That also makes the assignments simultaneous.
        for variable, _ in self._variables:
            _native._detach(variable.alias)
        for (variable, place), value in zip(self._variables, values, strict=True):
            if value is not MISSING:
                self._assign(variable, place, value)
                self._lend(variable, place)

    def finish(self) -> None:
        """Call it after the scope. What the body did not assign, or put another object in place of, is as it was."""
        for variable, place, original in self._new:
            if not variable.is_assigned and place.read() is variable.alias:
                place.write(original)
        for part, owner, original in self._originals:
            if part.owner.read() is not owner:
                Part(Global({"owner": owner}, "owner"), part.key, part.is_item).write(original)

    @staticmethod
    def _assign(variable: _Variable, place: Place, value: object) -> None:
        if not isinstance(value, Value | int | float):
            raise _refusal(place, f"a Value becomes a {type(value).__name__}", "give the new object another name")
        try:
            variable.assign(value)
        except Error as error:
            raise Error(error.code, f"`{place.name}`: {error.message}", error.fix, error.place) from None

    def _check(self, place: Place, before: object, keys: list[object]) -> None:
        now = place.read()
        if now is before:
            parts = parts_of(place, now)
            if keys != [part.key for part in parts] and any(_is_traced(part.read()) for part in parts):
                raise _refusal(place, "it gains or loses parts", "give it all its parts first, and assign to them")
        elif now is not MISSING and not self._stands_for(now, before, keys):
            raise _refusal(
                place,
                f"it was a {type(before).__name__}",
                "start it as a Value, such as smalt.Value(0) or smalt.full(...), or give the new object another name",
            )

    def _stands_for(self, now: object, before: object, keys: list[object]) -> bool:
        if type(now) is not type(before):
            return False
        if type(now) in ATOMS:
            return now == before
        if isinstance(now, tuple):
            return len(now) == len(keys)
        # Another name for the first object would have shown the body its carried parts.
        return bool(keys) and keys_of(now) == keys and self._visits[id(before)] == 1 and not callable(now)


def _notice(operand: Value) -> None:
    if state.open and id(operand) not in state.by_alias:
        state.open[-1].notice(operand)


_native._watch_uses(_notice)


def _refusal(place: Place, reason: str, fix: str) -> Error:
    message = f"`{place.name}` changes in a traced loop or branch, which carries only Values, but {reason}"
    return Error("host-control-flow", message, fix)
