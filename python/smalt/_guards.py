"""Finds the globals, captured variables and attributes that a kernel's function may read."""

import functools
import itertools
import operator
import os
import sys
from collections import deque
from collections.abc import Callable
from enum import Enum
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from ._bytecode import names_of
from ._objects import ATOMS, contents_of, has_contents, is_authors, package_of

Guard = tuple[Callable[..., object], tuple[object, ...], object]
"""A reader, its arguments, and what it gave."""

_MISSING = object()


class _Survey:
    def __init__(self, home: str) -> None:
        self.guards: list[Guard] = []
        self._home = home
        self._pending: list[object] = []
        self._seen: dict[int, object] = {}
        self._attributes: set[str] = {"__call__", "__getitem__", "__iter__", "__init__", "__wrapped__"}
        self._owners: list[tuple[object, set[str]]] = []  # Each with the attributes looked up so far.

    def run(self, roots: list[object]) -> None:
        self._pending = roots
        while self._pending:
            while self._pending:
                thing = self._pending.pop()
                if type(thing) not in ATOMS and id(thing) not in self._seen:
                    self._seen[id(thing)] = thing
                    self._visit(thing)
            # Any function that was reached may ask any object for any of its attributes.
            for owner, asked in self._owners:
                for name in self._attributes - asked:
                    asked.add(name)
                    self._look_up(owner, name)

    def _guard(self, reader: Callable[..., object], *arguments: object) -> None:
        self.guards.append((reader, arguments, reader(*arguments)))
        self._pending.append(self.guards[-1][2])

    def _visit(self, thing: Any) -> None:
        if thing is os.getenv:
            self._pending.append(os.environ)
        elif isinstance(thing, FunctionType):
            self._visit_function(thing)
        elif isinstance(thing, CellType):
            self._guard(_cell_contents if _cell_contents(thing) is _MISSING else _read_cell, thing)
        elif isinstance(thing, MethodType):
            self._pending += [thing.__func__, thing.__self__]
        elif isinstance(thing, functools.partial):
            self._pending += [thing.func, thing.args, thing.keywords]
        elif isinstance(thing, tuple | frozenset):
            self._pending += thing
        elif isinstance(thing, list | deque | set):
            self._guard(tuple, thing)
        elif isinstance(thing, dict):
            self._guard(tuple, thing)
            self._guard(tuple, thing.values())
        elif isinstance(thing, ModuleType):
            if thing.__name__.partition(".")[0] != "smalt":
                self._owners.append((thing, set()))
        elif package_of(type(thing)) == "torch" and hasattr(thing, "_version"):
            self._guard(getattr, thing, "_version")
        elif has_contents(thing):
            self._guard(contents_of, thing)
        elif package_of(thing) != "smalt" and not isinstance(thing, Enum):
            self._owners.append((thing, set()))

    def _visit_function(self, function: FunctionType) -> None:
        self._pending.append(function.__dict__.get("__wrapped__"))
        if not is_authors(function, self._home):
            return
        names = names_of(function.__code__)
        self._attributes |= names.attributes
        self._pending += [function.__closure__, function.__defaults__, function.__kwdefaults__]
        self._pending += _modules_named(names.imports, function.__globals__.get("__package__") or "")
        for name in (names.attributes if "globals" in names.globals else names.globals) & function.__globals__.keys():
            if function.__globals__[name] is not _smalt():
                self._guard(operator.getitem, function.__globals__, name)
        if function.__dict__:
            self._owners.append((function, set()))

    def _look_up(self, owner: object, name: str) -> None:
        """Runs none of the owner's code: a property is looked into, not called."""
        if owner is os.environ:
            if name.isupper():
                self._guard(os.getenv, name)
            return
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        inherited = next((each.__dict__[name] for each in classes if name in each.__dict__), _MISSING)
        is_slot = isinstance(inherited, MemberDescriptorType) and not isinstance(owner, type)
        if name.startswith("__") and not callable(inherited) and name != "__wrapped__":
            return
        if isinstance(inherited, property):
            self._pending.append(inherited.fget)
        elif isinstance(inherited, classmethod | staticmethod):
            self._pending.append(inherited.__func__)
        elif isinstance(inherited, FunctionType):
            self._pending.append(inherited)
            if not name.startswith("__"):
                self._guard(getattr, owner, name)
        elif (
            is_slot
            or (not isinstance(owner, type) and name in getattr(owner, "__dict__", ()))
            or (inherited is not _MISSING and not hasattr(inherited, "__get__"))
        ):
            self._guard(getattr, owner, name, None)


def _modules_named(imports: frozenset[str], package: str) -> list[object]:
    """Those that a function's imports may mean, absolute or relative, and the packages that hold them."""
    homes = ["", *itertools.accumulate(f"{part}." for part in package.split("."))]
    paths = (f"{home}{name}".strip(".").split(".") for name in imports for home in homes)
    return [sys.modules.get(".".join(path[: end + 1])) for path in paths for end in range(len(path))]


_read_cell = operator.attrgetter("cell_contents")


def _cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


@functools.cache
def _smalt() -> ModuleType:
    return __import__("smalt")


def guards_of(function: Callable[..., object], constants: list[object]) -> list[Guard]:
    """While they all hold, tracing the function again would give the same kernel."""
    survey = _Survey(package_of(function))
    survey.run([function, *constants])
    return survey.guards
