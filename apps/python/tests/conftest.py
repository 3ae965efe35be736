"""The tests run the program that `MADAKE` names, each with homes of its own."""

import itertools
import os

import pytest

import madake


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    assert os.environ.get("MADAKE"), "set MADAKE to the program"
    monkeypatch.setenv("MADAKE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ["DISPLAY", "WAYLAND_DISPLAY", "PULSE_SERVER"]:
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture
def host():
    with madake.host(headless=True) as session:
        yield session


@pytest.fixture
def join(tmp_path, monkeypatch):
    """Opens a link from a home that trusts nobody, so nothing native can load."""
    sessions = []
    numbers = itertools.count()

    def join(link, **arguments):
        with monkeypatch.context() as patch:
            patch.setenv("MADAKE_HOME", str(tmp_path / f"guest-{next(numbers)}"))
            sessions.append(madake.open(link, **{"untrusted": "sandboxed", **arguments}))
        return sessions[-1]

    yield join
    for session in sessions:
        session.close()
