"""Starts and ends the `madake` process, which differs between Windows and other systems.

Ctrl-C, and a notebook's interrupt, are for the script alone, and do not reach the process.
"""

import contextlib
import os
import sys
import weakref
from collections.abc import Sequence
from subprocess import PIPE, Popen
from typing import IO

if sys.platform == "win32":
    from subprocess import CREATE_NO_WINDOW

    def start(words: Sequence[str]) -> Popen[bytes]:
        return Popen(words, stdin=PIPE, stdout=PIPE, stderr=PIPE, creationflags=CREATE_NO_WINDOW)

    def ask_to_leave(process: Popen[bytes]) -> None:
        """The process leaves once it has carried out the commands that it has been given."""
        assert process.stdin is not None
        with contextlib.suppress(OSError):
            process.stdin.close()

else:
    import fcntl

    PIPE_BYTES = 1 << 20
    inputs: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()

    def release_inputs_in_child() -> None:
        """A forked worker that kept a process's input open would keep that process running."""
        with open(os.devnull, "wb") as nothing:
            for pipe in inputs:
                if not pipe.closed:
                    os.dup2(nothing.fileno(), pipe.fileno())

    os.register_at_fork(after_in_child=release_inputs_in_child)

    def start(words: Sequence[str]) -> Popen[bytes]:
        process = Popen(words, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True)
        assert process.stdin is not None
        inputs.add(process.stdin)
        if sys.platform == "linux":
            # A mesh then goes in one write. The system may refuse.
            with contextlib.suppress(OSError):
                fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        return process

    def ask_to_leave(process: Popen[bytes]) -> None:
        """Unlike the end of its input, a signal does not wait for a command that is under way."""
        process.terminate()
