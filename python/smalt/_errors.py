from . import _native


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
