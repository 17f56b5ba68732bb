from . import _native

_FIXES = [
    (r"^tile\(\).*Invoked with types: \S+Ref, tuple", "unpack the index of tiles(), as in `for (i,) in ...`"),
    (
        r"^unsupported operand.*'Ref'|^(?!tile).*Value \| float.*Invoked.*Ref$",
        "a Ref only views memory; smalt.load() it",
    ),
    (r"DType.*Invoked with types:.*type$", "use Smalt's own dtypes, such as smalt.f16"),
    (r"^(max|min)\(\)", "that reduces along an axis; smalt.maximum and smalt.minimum compare two values"),
    (r"Value \| float.*Invoked with types:.*NoneType$", "branches and stores give nothing; smalt.select() chooses"),
]


def add_fix(error: TypeError) -> None:
    """Says how to mend a common mistake, of which Python reports only the types."""
    import re

    if fix := next((fix for pattern, fix in _FIXES if re.search(pattern, str(error), re.DOTALL)), None):
        error.add_note(f"  fix: {fix}")


class Error(Exception):
    """Everything that Smalt raises for a mistake. `smalt.explain(error.code)` says more."""

    __module__ = "smalt"

    def __init__(self, code: str, message: str, fix: str = "", place: str | None = None) -> None:
        self.code = code
        self.message = message
        self.fix = fix
        self.place = _native._here() if place is None else place
        super().__init__(code, message, fix, self.place)

    def __str__(self) -> str:
        head = f"{self.place}: " if self.place else ""
        tail = f"\n  fix: {self.fix}" if self.fix else ""
        return f"{head}error[{self.code}]: {self.message}{tail}"


class Fault(Error):
    """Something that a running kernel did wrong. `kind` is a word such as "race" or "deadlock"."""

    __module__ = "smalt"

    kind: str
