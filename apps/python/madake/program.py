"""Finds the `madake` program."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from madake.errors import MadakeError

BUNDLED = Path(__file__).parent / "bin" / ("madake.exe" if sys.platform == "win32" else "madake")


def find() -> str:
    """The program that `MADAKE` names, or else the wheel's own, or else the one on the path."""
    wanted = os.environ.get("MADAKE") or (str(BUNDLED) if BUNDLED.exists() else "madake")
    program = shutil.which(wanted)
    if program is None:
        raise MadakeError(f"there is no program {wanted}; install Madake, or name it in MADAKE")
    return program


def run_bundled() -> None:
    """Becomes the wheel's own program. This is the wheel's `madake` command."""
    if sys.platform == "win32":
        # Windows cannot replace a process. The program gets Ctrl-C too, and is waited for.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(subprocess.call([BUNDLED, *sys.argv[1:]]))
    os.execv(BUNDLED, ["madake", *sys.argv[1:]])
