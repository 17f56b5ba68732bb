"""Choosing among kernels by timing them, and seeing where one spends its time."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from . import _native
from ._native import Trial
from ._operator import is_array

Config = TypeVar("Config", bound=dict[str, Any])


def tune(
    kernel: Callable[..., object],
    configs: Sequence[Config],
    *arguments: Any,
    reference: Callable[..., object] | None = None,
    tolerance: float | None = None,
    on_trial: Callable[[Trial], object] | None = None,
    target: Any = None,
) -> Config:
    """The fastest of `configs` for the call `kernel(*arguments, **config)`, which stores only to copies of the arrays.

    Those that do not compile, that spill, or whose results differ from the `reference` kernel's (or else from most
    others') are dropped. `on_trial` replaces the lines of progress. The disk cache keeps the winner for this card.
    """

    def run(function: Callable[..., object], config: dict[str, Any], *tensors: Any) -> None:
        given = iter(tensors)
        function(*(next(given) if is_array(each) else each for each in arguments), **config)

    # Numbers can change which is fastest, and the names are part of what the winner is kept under.
    numbers = "".join(f" {each}" for each in arguments if not is_array(each))
    candidates = [(f"{config}{numbers}", functools.partial(run, kernel, config)) for config in configs]
    expected = reference and functools.partial(run, reference, {})
    return configs[_native._tune(candidates, list(filter(is_array, arguments)), expected, tolerance, on_trial, target)]


@contextlib.contextmanager
def timed_region(name: str) -> Iterator[None]:
    """Within a kernel, names the code of a `with` statement. It compiles to nothing unless `timeline` is recording."""
    _native._mark_region(name, True)
    yield
    _native._mark_region(name, False)


@contextlib.contextmanager
def timeline(path: str | os.PathLike[str]) -> Iterator[None]:
    """Records the regions of the kernels launched in a `with` statement, and saves a trace that Perfetto opens."""
    recording = _native._Timeline()
    try:
        yield
        recording.save(os.fsencode(path))
    finally:
        recording.stop()
