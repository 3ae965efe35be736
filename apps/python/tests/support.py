import time

import numpy as np

import madake

TIMEOUT = 60


def eventually(condition):
    """Waits until `condition` is true. An error of Madake's counts as not yet."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            if outcome := condition():
                return outcome
            reason = "it stays false"
        except madake.MadakeError as error:
            reason = error
        assert time.monotonic() < deadline, reason
        time.sleep(0.01)


def sheet(height, side=100):
    """A square of `side` × `side` vertices that rises from 0 to `height`."""
    x, z = np.meshgrid(*[np.linspace(0, 1, side)] * 2)
    return np.dstack([x, height * x, z])


def height_of(session, name):
    return float(session[name].vertices[:, 1].max(initial=-1))


def next_event(session, **fields):
    return next(it for it in session.events(TIMEOUT) if fields.items() <= it.items())
