"""Which of the objects that a kernel can reach are the author's, and so worth looking into."""

import functools
import operator
import os
from collections.abc import Iterator
from types import FunctionType, GeneratorType
from typing import Any

ATOMS = frozenset({int, float, bool, complex, str, bytes, type(None), range})
_MOST_WATCHED_BYTES = 1 << 20


@functools.cache
def _library_folders() -> tuple[str, ...]:
    import sysconfig

    return tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


def package_of(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def contents_of(array: Any) -> object:
    return (getattr(array, "shape", None), array.tobytes() if hasattr(array, "tobytes") else bytes(array))


def has_contents(thing: object) -> bool:
    return isinstance(thing, bytearray) or (hasattr(type(thing), "tobytes") and not isinstance(thing, type))


def hidden_state_of(thing: Any) -> object:
    """What shows of an array or an iterator, whose parts are not Python's objects. None for anything else."""
    if has_contents(thing):
        return contents_of(thing) if getattr(thing, "nbytes", 0) <= _MOST_WATCHED_BYTES else None
    if isinstance(thing, GeneratorType):
        frame = thing.gi_frame
        held = frame.f_locals.values() if frame else ()
        # Objects that differ must do so by their `id`, before anything compares them.
        return frame and (frame.f_lasti, [each if type(each) in ATOMS else (id(each), each) for each in held])
    if isinstance(thing, Iterator) and package_of(type(thing)) in ("builtins", "itertools"):
        return repr(thing), operator.length_hint(thing)
    return None


def is_authors(function: FunctionType, home: str) -> bool:
    """False in Smalt, in Python's library, and in installed packages other than `home` that do not use Smalt."""
    package = package_of(function)
    if package in (home, "smalt"):
        return package != "smalt"
    file = function.__code__.co_filename
    return "smalt" in function.__globals__ or not file.startswith(("<frozen", *_library_folders()))
