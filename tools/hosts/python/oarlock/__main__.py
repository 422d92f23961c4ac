"""The oarlock command."""

import os
import pathlib
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program inherits that.
    os.execv(pathlib.Path(__file__).parent / "bin" / "oarlock", ["oarlock", *sys.argv[1:]])


if __name__ == "__main__":
    main()
