"""Holds a session's events for the script, and calls its callbacks."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from madake.connection import Fields
from madake.waiting import wait_in_slices

MAX_UNREAD = 10_000

logger = logging.getLogger("madake")

Callback = Callable[[Any], object]


class EventQueue:
    """The events that the script has not read. The oldest go once there are too many."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._unread: deque[Fields] = deque(maxlen=MAX_UNREAD)
        self._has_ended = False

    def put(self, event: Fields | None) -> None:
        """Takes the next event, or None for the end."""
        with self._changed:
            if event is None:
                self._has_ended = True
            else:
                self._unread.append(event)
            self._changed.notify_all()

    def read(self, timeout: float | None) -> Iterator[Fields]:
        deadline = None if timeout is None else time.monotonic() + timeout
        with self._changed:
            waiting = len(self._unread)
        while True:
            left = None if deadline is None else deadline - time.monotonic()
            # What had come before the call is given even if the time is up.
            if left is not None and left <= 0 and waiting <= 0:
                return
            with self._changed:
                wait_in_slices(self._wait_for_change, left)
                if not self._unread:
                    return
                event = self._unread.popleft()
            waiting -= 1
            yield event

    def _wait_for_change(self, seconds: float) -> bool:
        return self._changed.wait_for(lambda: bool(self._unread) or self._has_ended, seconds)


class Callbacks:
    """Calls the callbacks of controls, one at a time, on a thread of their own.

    A callback that is slower than its slider is spared all but the newest value. Every press of a
    button counts.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._callbacks: dict[tuple[str, str], list[Callback]] = {}
        self._due: deque[tuple[tuple[str, str], Any]] = deque(maxlen=MAX_UNREAD)
        self._has_ended = False
        threading.Thread(target=self._run, daemon=True).start()

    def add(self, object_id: str, control: str, callback: Callback) -> None:
        with self._changed:
            self._callbacks.setdefault((object_id, control), []).append(callback)

    def forget(self, object_id: str, control: str) -> None:
        with self._changed:
            self._callbacks.pop((object_id, control), None)

    def put(self, event: Fields | None) -> None:
        """Takes the next event, or None for the end."""
        with self._changed:
            if event is None:
                self._has_ended = True
            elif event["event"] == "control":
                key = (event["id"], event["control"])
                if event["value"] is not None:
                    others = (due for due in self._due if due[0] != key)
                    self._due = deque(others, maxlen=MAX_UNREAD)
                self._due.append((key, event["value"]))
            else:
                return
            self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._due or self._has_ended)
                if self._has_ended:
                    return
                key, value = self._due.popleft()
                callbacks = list(self._callbacks.get(key, []))
            for callback in callbacks:
                try:
                    callback(value)
                except Exception:
                    if not self._has_ended:
                        logger.exception("the callback of %r has failed", key[1])
