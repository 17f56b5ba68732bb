"""What a function's bytecode says about its names. No source is needed, so this works in any interpreter."""

import dis
import functools
import re
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


class Names(NamedTuple):
    """Of a function and those that it defines."""

    globals: frozenset[str]
    attributes: frozenset[str]
    """With its strings, which `getattr` may be given."""
    assigned_outside: frozenset[str]
    """The variables of enclosing functions that it rebinds."""
    assigned_by_inner: frozenset[str]
    imports: frozenset[str]


class LoopNames(NamedTuple):
    live: frozenset[str]
    """The locals whose value at the top of the loop may yet be read."""
    assigned: frozenset[str]


@functools.lru_cache(1024)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _accesses(instruction: dis.Instruction) -> Iterator[tuple[bool, str]]:
    """(whether it reads, name) for each local that it touches. Some instructions fuse two."""
    name = instruction.opname
    if "FAST" in name or "DEREF" in name or name == "LOAD_CLOSURE":
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        yield from zip((verb == "LOAD" for verb in re.findall("LOAD|STORE|DELETE", name)), names, strict=True)


@functools.lru_cache(1024)
def names_of(code: CodeType) -> Names:
    def operands(*opnames: str) -> frozenset[str]:
        return frozenset(each.argval for each in _instructions(code) if each.opname in opnames)

    inner = [names_of(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    strings = [constant for constant in code.co_consts if isinstance(constant, str) and constant.isidentifier()]
    by_inner = frozenset[str]().union(*(each.assigned_outside for each in inner))
    return Names(
        operands("LOAD_GLOBAL", "LOAD_NAME").union(*(each.globals for each in inner)),
        frozenset(code.co_names).union(strings, *(each.attributes for each in inner)),
        (operands("STORE_DEREF") | by_inner).intersection(code.co_freevars),
        by_inner,
        operands("IMPORT_NAME").union(*(each.imports for each in inner)),
    )


@functools.lru_cache(1024)
def _live_names(code: CodeType) -> list[frozenset[str]]:
    """Before each instruction."""
    instructions = _instructions(code)
    index_at = {each.offset: index for index, each in enumerate(instructions)}
    successors = [
        ([] if each.opname in _ENDS + _JUMPS or index + 1 == len(instructions) else [index + 1])
        + ([index_at[each.argval]] if each.opcode in dis.hasjrel else [])
        for index, each in enumerate(instructions)
    ]
    for handled in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        for offset in index_at.keys() & range(handled.start, handled.end):
            successors[index_at[offset]].append(index_at[handled.target])
    accesses = [list(_accesses(each))[::-1] for each in instructions]

    live: list[frozenset[str]] = [frozenset()] * len(instructions)
    before = None
    while live != before:
        before = live.copy()
        for index in reversed(range(len(instructions))):
            names = frozenset[str]().union(*(live[after] for after in successors[index]))
            for is_read, name in accesses[index]:
                names = names | {name} if is_read else names - {name}
            live[index] = names
    return live


@functools.lru_cache(1024)
def loop_at(code: CodeType, offset: int) -> LoopNames | None:
    """Of the `for` statement that is asking for its iterator at `offset`, if one is."""
    instructions = _instructions(code)
    index, *following = (
        index for index, each in enumerate(instructions) if each.offset >= offset and each.opname != "EXTENDED_ARG"
    )
    if instructions[index].opname != "GET_ITER" or instructions[following[0]].opname != "FOR_ITER":
        return None
    top = instructions[following[0]]
    body = [each for each in instructions if top.offset < each.offset < top.argval]
    assigned = frozenset(name for each in body for is_read, name in _accesses(each) if not is_read)
    return LoopNames(_live_names(code)[following[0]], assigned)
