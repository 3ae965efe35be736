"""A `madake` process, and its control stream."""

import base64
import contextlib
import itertools
import json
import logging
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import IO, Any

from madake import process, program
from madake.errors import MadakeError
from madake.waiting import wait_in_slices

Fields = dict[str, Any]

MAX_LINE_BYTES = 4 << 20
# Leaving waits for up to a minute until somebody has the participant's work.
LEAVING_SECONDS = 90
ERROR_PREFIX = "error: "
WARNING_PREFIX = "warning: "

logger = logging.getLogger("madake")


def encode_line(command: Fields, arrays: Mapping[str, bytes]) -> bytes:
    """Base64 needs no escaping, so the arrays are spliced in without passing through `json`."""
    pieces = [json.dumps(command, allow_nan=False, ensure_ascii=False).encode()[:-1]]
    for field, data in arrays.items():
        pieces += [f',"{field}":"'.encode(), base64.b64encode(data), b'"']
    return b"".join([*pieces, b"}\n"])


class Connection:
    """Any thread may give commands. Each event goes to `handle_event`, and then None as the last.

    The process leaves its session when its input ends, so it cannot outlast this one.
    """

    def __init__(self, arguments: Sequence[str], handle_event: Callable[[Fields | None], None]):
        self._handle_event = handle_event
        self._ids = itertools.count()
        self._writing = threading.Lock()
        self._pending_lock = threading.Lock()
        self._pending: dict[int, Future[Fields]] = {}
        self._has_ended = False
        self._error: list[str] = []
        self._process = process.start(
            [program.find(), *arguments[:1], "--json", "--until-eof", *arguments[1:]]
        )
        assert self._process.stdin is not None
        self._input = self._process.stdin
        self._parent = os.getpid()
        self._log_reader = threading.Thread(
            target=self._read_log, args=[self._process.stderr], daemon=True
        )
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout], daemon=True)
        self._log_reader.start()
        self._reader.start()

    def request(
        self,
        command: Fields,
        arrays: Mapping[str, bytes] | None = None,
        timeout: float | None = None,
    ) -> Fields:
        """Gives a command, and waits for its reply."""
        if os.getpid() != self._parent:
            raise MadakeError("a forked process cannot use this session; open its link instead")
        number = next(self._ids)
        line = encode_line({**command, "id": number}, arrays or {})
        if len(line) > MAX_LINE_BYTES:
            raise MadakeError("a command may have 4 MB; send less, or add it as a model file")
        future: Future[Fields] = Future()
        with self._writing:
            with self._pending_lock:
                if self._has_ended or self._input.closed:
                    raise self.reason_for_end()
                self._pending[number] = future
            self._write(line)
        wait_in_slices(lambda seconds: wait([future], seconds).done, timeout)
        reply = future.result(timeout=0)
        if not reply["ok"]:
            raise MadakeError(reply["error"])
        if reply.get("ignored"):
            logger.warning("%s: %s", command.get("object"), reply["warning"])
        return reply

    def reason_for_end(self) -> MadakeError:
        return MadakeError("\n".join(self._error) or "the session has ended")

    def close(self) -> None:
        """Leaves the session, and waits until the process has ended."""
        if os.getpid() != self._parent:
            return
        process.ask_to_leave(self._process)
        try:
            self._process.wait(LEAVING_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
        with self._writing, contextlib.suppress(OSError):
            self._input.close()
        self._reader.join()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _write(self, line: bytes) -> None:
        # If the process has gone, the reader fails the command with the reason.
        with contextlib.suppress(OSError):
            try:
                self._input.write(line)
            except KeyboardInterrupt:
                # A torn line must not swallow the next command.
                self._input.write(b"\n")
                raise
            finally:
                self._input.flush()

    def _read(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self._handle_line(line)
        self._log_reader.join()
        with self._pending_lock:
            self._has_ended = True
            for future in self._pending.values():
                future.set_exception(self.reason_for_end())
            self._pending.clear()
        self._handle_event(None)

    def _handle_line(self, line: bytes) -> None:
        try:
            fields = dict(json.loads(line))
        except (TypeError, ValueError):
            # A native module may print what it likes.
            logger.info("%s", line.decode(errors="replace").rstrip())
            return
        if "event" in fields:
            self._handle_event(fields)
        elif "reply" in fields:
            with self._pending_lock:
                # Replies come in order, so one to a line that was no JSON is for the oldest.
                number = fields.get("request", min(self._pending, default=-1))
                future = self._pending.pop(number, None)
            if future is not None:
                future.set_result(fields)

    def _read_log(self, log: IO[bytes]) -> None:
        with log:
            for data in log:
                line = data.decode(errors="replace").rstrip()
                if line.startswith(ERROR_PREFIX):
                    self._error.append(line.removeprefix(ERROR_PREFIX))
                elif line.startswith(WARNING_PREFIX):
                    logger.warning("%s", line.removeprefix(WARNING_PREFIX))
                else:
                    logger.info("%s", line)
