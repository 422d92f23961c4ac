"""Starts the `oarlock` command that the wheel bundles."""

import os
import pathlib
import signal
import sys


def main() -> None:
    # Python ignores SIGPIPE, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(pathlib.Path(__file__).parent / "bin" / "oarlock", ["oarlock", *sys.argv[1:]])


if __name__ == "__main__":
    main()
