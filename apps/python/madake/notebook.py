"""Shows a session's page in a notebook's cell."""

import html
import os
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(repr=False)
class View:
    """What a notebook shows as the session's page."""

    url: str
    height: int

    def _repr_html_(self) -> str:
        return (
            f'<iframe src="{html.escape(self.url)}" width="100%" height="{int(self.height)}" '
            'style="border:0" allow="fullscreen; microphone; xr-spatial-tracking"></iframe>'
        )


class Redirect:
    """An address on this computer that leads to a session's link for as long as the script runs.

    A notebook saves its output. With this address in place of the link, it saves no key.
    """

    def __init__(self, current_link: Callable[[], str]):
        path = f"/{secrets.token_urlsafe()}"

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if not secrets.compare_digest(self.path.encode(), path.encode()):
                    self.send_error(HTTPStatus.NOT_FOUND)
                    return
                self.send_response(HTTPStatus.FOUND)
                self.send_header("Location", current_link())
                self.end_headers()

            def log_message(self, format: str, *arguments: object) -> None:
                """A line for each request would clutter the notebook."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{path}"
        self._parent = os.getpid()
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        # A forked process does not have the server's thread, and would wait for it for ever.
        if os.getpid() == self._parent:
            self._server.shutdown()
        self._server.server_close()
