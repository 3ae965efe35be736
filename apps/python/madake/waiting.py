"""Waits that Ctrl-C can interrupt.

On Windows, a thread that waits for a lock sees Ctrl-C only when the wait ends. So a long wait is
made of short ones.
"""

import math
import time
from collections.abc import Callable

SLICE_SECONDS = 0.2


def wait_in_slices(wait: Callable[[float], object], timeout: float | None) -> None:
    """Calls `wait` with a number of seconds, until it returns a true value or the time is up."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        left = max(deadline - time.monotonic(), 0.0)
        if wait(min(left, SLICE_SECONDS)) or left <= SLICE_SECONDS:
            return
