"""Places where Python keeps a value: a frame's local, or a part of whatever another place holds."""

import functools
from collections import deque
from types import CellType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Protocol

from . import _native
from ._bytecode import names_of
from ._objects import ATOMS, is_authors, package_of

MISSING = object()


class Place(Protocol):
    key: object
    name: str

    def read(self) -> Any:
        """`MISSING` if the place has gone."""

    def write(self, value: object) -> None: ...


class Local:
    def __init__(self, frame: FrameType, name: str) -> None:
        self.frame = frame
        self.key: object = name
        self.name = name

    def read(self) -> Any:
        return self.frame.f_locals.get(self.name, MISSING)

    def write(self, value: object) -> None:
        _native._set_local(self.frame, self.name, value)


class Global:
    def __init__(self, namespace: dict[str, object], name: str) -> None:
        self.namespace = namespace
        self.key: object = name
        self.name = name

    def read(self) -> Any:
        return self.namespace.get(self.name, MISSING)

    def write(self, value: object) -> None:
        self.namespace[self.name] = value


class Cell:
    def __init__(self, cell: CellType, name: str) -> None:
        self.cell = cell
        self.key: object = name
        self.name = name

    def read(self) -> Any:
        try:
            return self.cell.cell_contents
        except ValueError:
            return MISSING

    def write(self, value: object) -> None:
        self.cell.cell_contents = value


class Part:
    """It follows its owner's place, so it finds the same part of an object that has taken the first one's place."""

    def __init__(self, owner: Place, key: Any, is_item: bool) -> None:
        self.owner = owner
        self.key: Any = key
        self.name = f"{owner.name}[{key!r}]" if is_item else f"{owner.name}.{key}"
        self.is_item = is_item

    def read(self) -> Any:
        whole = self.owner.read()
        try:
            return whole[self.key] if self.is_item else object.__getattribute__(whole, self.key)
        except (LookupError, AttributeError, TypeError):
            return MISSING

    def write(self, value: object) -> None:
        whole = self.owner.read()
        if isinstance(whole, tuple):
            self.owner.write(tuple.__new__(type(whole), (*whole[: self.key], value, *whole[self.key + 1 :])))
        elif self.is_item:
            whole[self.key] = value
        else:
            (setattr if isinstance(whole, type) else object.__setattr__)(whole, self.key, value)


def keys_of(thing: object) -> list[Any]:
    """Those of its parts: indices, keys or the names of attributes."""
    if isinstance(thing, tuple | list | deque):
        return list(range(len(thing)))
    if isinstance(thing, dict):
        return list(thing)
    if isinstance(thing, type) and package_of(thing) != "smalt":
        plain = (*ATOMS, _native.Value, tuple, list, dict)
        return [name for name, part in vars(thing).items() if type(part) in plain and not name.endswith("_")]
    if type(thing) in ATOMS or isinstance(thing, type | ModuleType) or package_of(type(thing)) == "smalt":
        return []
    slots = (
        name
        for base in type(thing).__mro__
        if "__slots__" in base.__dict__
        for name, member in base.__dict__.items()
        if isinstance(member, MemberDescriptorType)
    )
    return [*getattr(thing, "__dict__", ()), *slots]


def parts_of(place: Place, thing: object) -> list[Part]:
    return [Part(place, key, isinstance(thing, tuple | list | deque | dict)) for key in keys_of(thing)]


def bound_parts(place: Place, thing: object) -> list[Part]:
    """What a method or a partial function passes to the function behind it."""
    if isinstance(thing, MethodType):
        return [Part(place, name, False) for name in ("__self__", "__func__")]
    if isinstance(thing, functools.partial):
        return [Part(place, name, False) for name in ("func", "args", "keywords")]
    return []


def reachable_from(function: object, home: str) -> list[tuple[Place, bool]]:
    """The places outside a function that it names, and whether it assigns to each."""
    if not isinstance(function, FunctionType) or not is_authors(function, home):
        return []
    code = function.__code__
    names = names_of(code)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    return [
        *((Cell(cell, name), name in names.assigned_outside) for name, cell in cells),
        *((Global(function.__globals__, name), False) for name in sorted(names.globals)),
    ]
