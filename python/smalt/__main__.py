"""The `smalt` command, which is a program inside the package."""

import os
import sys


def main() -> None:
    if sys.argv[1:3] == ["bench", "suite"]:
        os.execv(sys.executable, [sys.executable, "-m", "smalt.bench", *sys.argv[3:]])
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "smalt"), ["smalt", *sys.argv[1:]])


if __name__ == "__main__":
    main()
