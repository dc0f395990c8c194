"""The browser's proxy, and so the only thing that a page can reach.

It serves the frontend at one fixed origin, and hands every API request to the stack under test,
whatever address the frontend was built with. It refuses everything else.
"""

import json
import mimetypes
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx

from mirofish_contracts.core.history import Exchange
from mirofish_contracts.pipeline.routes import UPLOAD

# Browsers treat a name under `localhost` as a secure context. Nothing ever resolves this one.
ORIGIN = "http://frontend.localhost"
_NOT_FORWARDED = {
    *("host", "origin", "referer", "connection", "proxy-connection", "keep-alive"),
    *("accept-encoding", "content-encoding", "content-length", "transfer-encoding"),
    *("if-none-match", "if-modified-since"),
}
_READ_ATTEMPTS = 3
_PAUSE_BETWEEN_ATTEMPTS = 0.1


def is_read(exchange: Exchange) -> bool:
    """Several status routes take a POST."""
    return exchange.route.startswith(("GET ", "HEAD ")) or exchange.route.endswith("status")


class Gateway(ThreadingHTTPServer):
    request_queue_size = 64
    block_on_close = False

    def __init__(
        self,
        pages: Path | str,
        stack_url: str,
        headers: Mapping[str, str],
        guard: Callable[[Exchange], AbstractContextManager[Any]] = lambda request: nullcontext(),
    ) -> None:
        """`pages` is a built frontend or its address. `guard` wraps each API request."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.stack_url, self.stack_headers = pages, stack_url, headers
        self.guard = guard
        self.storage: Mapping[str, str] = {}
        """What a login left for the page's local storage."""
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.client = httpx.Client(timeout=None, trust_env=False)
        self.traffic: list[Exchange] = []
        """The page's API requests. One that still waits has neither a status nor a problem."""
        self.replayed: dict[str, Exchange] = {}
        """By route: an earlier answer that is given again, without asking the stack."""
        self.project_name = ""
        """Given to the page's uploads, so that even a failed one's project can be found again."""
        self.refused: set[str] = set()
        """The other hosts that the page asked for."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def writes_since(self, number: int) -> list[Exchange]:
        return [each for each in self.traffic[number:] if not is_read(each)]

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        self.client.close()


class _Handler(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0: an answer ends with its connection, which suits event streams."""

    server: Gateway

    def handle(self) -> None:
        # Pages are closed in mid-request all the time.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_CONNECT(self) -> None:
        self._refuse(self.path)

    def _serve(self) -> None:
        target = urlsplit(self.path)
        address = target.path + (f"?{target.query}" if target.query else "")
        content = self.rfile.read(int(self.headers.get("content-length") or 0))
        if target.path.startswith("/api/") or target.path == "/health":
            self._api(target.path, address, content)
        elif f"{target.scheme}://{target.netloc}" != ORIGIN:
            self._refuse(target.netloc)
        elif isinstance(self.server.pages, Path):
            self._file(self.server.pages, unquote(target.path))
        else:
            self._forward(self.server.pages, address, content, Exchange(route=""))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = _serve

    def _refuse(self, host: str) -> None:
        self.server.refused.add(host)
        self._answer(403, "text/plain", b"The page may reach only the stack under test.")

    def _file(self, folder: Path, path: str) -> None:
        file = (folder / path.lstrip("/")).resolve()
        if not (file.is_relative_to(folder.resolve()) and file.is_file()):
            file = folder / "index.html"
        kind = mimetypes.guess_type(file)[0] or "application/octet-stream"
        self._answer(200, kind, file.read_bytes())

    def _api(self, path: str, address: str, content: bytes) -> None:
        if self.command == "OPTIONS":
            return self._answer(204, "text/plain", b"")
        exchange = Exchange(route=f"{self.command} {path}", path=address, status=None)
        self.server.traffic.append(exchange)
        if earlier := self.server.replayed.get(exchange.route):
            exchange.body, exchange.status = earlier.body, earlier.status
            body = json.dumps(earlier.body).encode()
            return self._answer(earlier.status or 200, "application/json", body)
        boundary = self.headers.get_boundary()
        if exchange.route == UPLOAD and boundary and self.server.project_name:
            part = f'--{boundary}\r\nContent-Disposition: form-data; name="project_name"\r\n\r\n'
            content = f"{part}{self.server.project_name}\r\n".encode() + content
        try:
            with self.server.guard(exchange):
                self._forward(self.server.stack_url, address, content, exchange)
        finally:
            if exchange.status is None:
                exchange.problem = exchange.problem or "the request was abandoned"

    def _forward(self, base: str, address: str, content: bytes, exchange: Exchange) -> None:
        headers = httpx.Headers(_forwardable(self.headers.items()))
        if base == self.server.stack_url:
            headers.update(self.server.stack_headers)
        try:
            # Like the driver, repeat a read that met a file in the middle of being rewritten.
            for left in reversed(range(_READ_ATTEMPTS if is_read(exchange) else 1)):
                with self.server.client.stream(
                    self.command, base + address, headers=headers, content=content
                ) as answer:
                    if not (answer.is_server_error and left):
                        return self._relay(answer, exchange)
                time.sleep(_PAUSE_BETWEEN_ATTEMPTS)
        except (httpx.HTTPError, RuntimeError) as error:  # A closed client raises the second.
            exchange.problem = f"{type(error).__name__}: {error}"

    def _relay(self, answer: httpx.Response, exchange: Exchange) -> None:
        headers = _forwardable(answer.headers.multi_items())
        if "event-stream" in answer.headers.get("content-type", ""):
            exchange.body, exchange.status = "", answer.status_code
            self._begin(answer.status_code, headers)
            for text in answer.iter_text():
                self.wfile.write(text.encode())
                exchange.body += text
            return
        content = answer.read()
        exchange.content_type = answer.headers.get("content-type", "").partition(";")[0].strip()
        try:
            exchange.body = answer.json()
        except ValueError:
            exchange.body = answer.text
        exchange.status = answer.status_code
        self._begin(answer.status_code, headers)
        self.wfile.write(content)

    def _answer(self, status: int, kind: str, content: bytes) -> None:
        self._begin(status, [("content-type", kind)])
        self.wfile.write(content)

    def _begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.send_response_only(status)
        asked = self.headers.get("access-control-request-headers", "*")
        # A running frontend asks at the API address that it was built with: another origin.
        for name, value in [
            *headers,
            ("access-control-allow-origin", ORIGIN),
            ("access-control-allow-credentials", "true"),
            ("access-control-allow-headers", asked),
            ("access-control-allow-methods", "GET, POST, PUT, PATCH, DELETE"),
        ]:
            self.send_header(name, value)
        self.end_headers()


def _forwardable(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in _NOT_FORWARDED and not name.lower().startswith("access-control-")
    ]
