"""Hosts a session, or opens one."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from madake.session import FilePath, Session

Untrusted = Literal["ask", "ignore", "sandboxed", "once"]
Settings = Mapping[str, str | int | float | bool]


def host(
    *models: FilePath,
    headless: bool = False,
    name: str | None = None,
    lan: bool = False,
    relay: str | None = None,
    untrusted: Untrusted = "ask",
    settings: Settings | None = None,
    options: Sequence[str] = (),
) -> Session:
    """Starts a session of these model files or scans, or an empty one.

    The arguments are those of `madake host`, and `options` are any further ones. With
    `untrusted="sandboxed"`, strangers' data and sandboxed code load with no question.
    """
    words = common_words(headless, name, lan, untrusted, settings or {})
    if relay is not None:
        words.append(f"--relay={relay}")
    paths = [os.fspath(model) for model in models]
    return Session(["host", *words, *options, "--", *paths])


def open(
    link: FilePath,
    *,
    headless: bool = True,
    name: str | None = None,
    lan: bool = False,
    untrusted: Untrusted = "ask",
    settings: Settings | None = None,
    options: Sequence[str] = (),
) -> Session:
    """Joins the session of a link or a .bar file. The other arguments are as for `host`."""
    words = ["open", *common_words(headless, name, lan, untrusted, settings or {}), *options, "--"]
    link = os.fspath(link)
    if "://" not in link:
        return Session([*words, link])
    # Other users of this computer can read a command line, and the link holds the session's key.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "link")
        file.write_text(link, encoding="utf-8")
        return Session([*words, str(file)])


def common_words(
    headless: bool, name: str | None, lan: bool, untrusted: Untrusted, settings: Settings
) -> list[str]:
    words = []
    implied: dict[str, str | int | float | bool] = {}
    if headless:
        words.append("--headless")
        # The script's user hears the others in their own window or page.
        implied["voice.output"] = "none"
    if name is not None:
        words.append(f"--name={name}")
    if lan:
        words.append("--lan")
    if untrusted == "sandboxed":
        implied["sandbox.ask"] = False
    else:
        words.append(f"--untrusted={untrusted}")
    for key, value in {**implied, **settings}.items():
        words.append(f"--set={key}={str(value).lower() if isinstance(value, bool) else value}")
    return words
