"""The `smalt` command, which is a program inside the package."""

import os
import sys


def main() -> None:
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "smalt"), ["smalt", *sys.argv[1:]])


if __name__ == "__main__":
    main()
