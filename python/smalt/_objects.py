"""Which of the objects that a kernel can reach are the author's, and so worth looking into."""

import functools
import os
from types import FunctionType

ATOMS = frozenset({int, float, bool, complex, str, bytes, type(None), range})


@functools.cache
def _library_folders() -> tuple[str, ...]:
    import sysconfig

    return tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


def package_of(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def is_authors(function: FunctionType, home: str) -> bool:
    """False in Smalt, in Python's library, and in installed packages other than `home` that do not use Smalt."""
    package = package_of(function)
    if package in (home, "smalt"):
        return package != "smalt"
    file = function.__code__.co_filename
    return "smalt" in function.__globals__ or not file.startswith(("<frozen", *_library_folders()))
