"""The browser's proxy, which is the only server that a page can reach.

It serves the frontend at one fixed origin, and forwards every API request to the stack under
test, whatever address the frontend was built with. It refuses everything else.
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
from mirofish_contracts.drivers.http import media_type
from mirofish_contracts.drivers.session import READ_TRIES
from mirofish_contracts.pipeline.routes import UPLOAD

# Browsers treat a name under `localhost` as a secure context. Nothing ever resolves this one.
ORIGIN = "http://frontend.localhost"
_NOT_FORWARDED = {
    *("host", "origin", "referer", "connection", "proxy-connection", "keep-alive", "if-none-match"),
    *("accept-encoding", "content-encoding", "content-length", "transfer-encoding"),
    "if-modified-since",
}
_SECONDS_BETWEEN_TRIES = 0.1


def is_read(exchange: Exchange) -> bool:
    """Whether the request changes nothing. Several status routes take a POST."""
    return exchange.route.startswith(("GET ", "HEAD ")) or exchange.route.endswith("status")


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64
    block_on_close = False

    def __init__(self, pages: Path | str, stack_url: str, headers: Mapping[str, str]) -> None:
        """`pages` is a built frontend or its address. `headers` are added for the stack."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.stack_url, self.stack_headers = pages, stack_url, headers
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.client = httpx.Client(timeout=None, trust_env=False)
        self.guard: Callable[[Exchange], AbstractContextManager[Any]] = nullcontext
        """Wraps each request that goes to the stack."""
        self.traffic: list[Exchange] = []
        """The page's API requests. One that is pending has neither a status nor a problem."""
        self.replayed: dict[str, Exchange] = {}
        """By route: an earlier answer that is given again, without asking the stack."""
        self.idempotency_keys: dict[int, str] = {}
        """By the `id` of each request in `traffic` that has one."""
        self.inherited_path: Callable[[str], str] = str
        """Removes a moved prefix from a path."""
        self.forwards: Callable[[Exchange], bool] = lambda request: True
        """Whether a request may reach the stack. The others get a refusal."""
        self.rewrite: Callable[[Exchange], Any] = lambda exchange: None
        """Returns a JSON body to give the page in place of the stack's, or None."""
        self.project_name = ""
        """Added to the page's uploads, so that even a failed one's project can be deleted."""
        self.refused: set[str] = set()
        """The other hosts that the page asked for."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self.client.close()


class _Handler(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, where an answer ends with its connection. That suits event streams."""

    server: Proxy

    def handle(self) -> None:
        with suppress(ConnectionError):  # Pages are often closed in mid-request.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self) -> None:
        target, pages = urlsplit(self.path), self.server.pages
        self.address = target.path + (f"?{target.query}" if target.query else "")
        self.content = self.rfile.read(int(self.headers.get("content-length") or 0))
        path = self.server.inherited_path(target.path)
        if path.startswith("/api/") or path == "/health":
            self._serve_api(Exchange(route=f"{self.command} {path}", path=self.address))
        elif f"{target.scheme}://{target.netloc}" != ORIGIN:
            self.server.refused.add(target.netloc or self.path)
            self._answer(403, "text/plain", b"The page may reach only the stack under test.")
        elif isinstance(pages, str):
            self._forward(pages, Exchange(route=""))
        else:
            file = (pages / unquote(target.path).lstrip("/")).resolve()
            if not (file.is_relative_to(pages.resolve()) and file.is_file()):
                file = pages / "index.html"
            kind = mimetypes.guess_type(file)[0] or "application/octet-stream"
            self._answer(200, kind, file.read_bytes())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_CONNECT = _serve

    def _serve_api(self, exchange: Exchange) -> None:
        if self.command == "OPTIONS":
            return self._answer(204, "text/plain", b"")
        exchange.status, exchange.sent = None, self.content.decode(errors="replace") or None
        with suppress(ValueError):
            exchange.sent = json.loads(self.content)
        if key := self.headers.get("idempotency-key") or self.headers.get("x-idempotency-key"):
            self.server.idempotency_keys[id(exchange)] = key
        self.server.traffic.append(exchange)
        if earlier := self.server.replayed.get(exchange.route):
            exchange.body, exchange.status = earlier.body, earlier.status
            body = json.dumps(earlier.body).encode()
            return self._answer(earlier.status or 200, "application/json", body)
        if not self.server.forwards(exchange):
            exchange.body, exchange.status = {"success": False, "error": "Not now."}, 409
            return self._answer(409, "application/json", json.dumps(exchange.body).encode())
        boundary = self.headers.get_boundary()
        if exchange.route == UPLOAD and boundary and self.server.project_name:
            part = f'--{boundary}\r\nContent-Disposition: form-data; name="project_name"\r\n\r\n'
            self.content = f"{part}{self.server.project_name}\r\n".encode() + self.content
        try:
            with self.server.guard(exchange):
                self._forward(self.server.stack_url, exchange)
        finally:
            if exchange.status is None:
                exchange.problem = exchange.problem or "the request was abandoned"

    def _forward(self, base: str, exchange: Exchange) -> None:
        headers = httpx.Headers(_forwardable(self.headers.items()))
        if base == self.server.stack_url:
            headers.update(self.server.stack_headers)
        try:
            # Like `Session.read`, repeat a read that may have met a half-written file.
            for tries_left in reversed(range(READ_TRIES if is_read(exchange) else 1)):
                with self.server.client.stream(
                    self.command, base + self.address, headers=headers, content=self.content
                ) as answer:
                    if not (answer.is_server_error and tries_left):
                        return self._relay(answer, exchange)
                time.sleep(_SECONDS_BETWEEN_TRIES)
        except (httpx.HTTPError, RuntimeError) as error:  # A closed client raises the second.
            exchange.problem = f"{type(error).__name__}: {error}"

    def _relay(self, answer: httpx.Response, exchange: Exchange) -> None:
        headers = _forwardable(answer.headers.multi_items())
        if "event-stream" in media_type(answer):
            exchange.body, exchange.status = "", answer.status_code
            self._send_head(answer.status_code, headers)
            for text in answer.iter_text():
                self.wfile.write(text.encode())
                exchange.body += text
            return
        answer.read()
        exchange.content_type, exchange.body = media_type(answer), answer.text
        with suppress(ValueError):
            exchange.body = answer.json()
        exchange.status = answer.status_code
        body = self.server.rewrite(exchange)
        self._send_head(answer.status_code, headers)
        self.wfile.write(answer.content if body is None else json.dumps(body).encode())

    def _answer(self, status: int, kind: str, content: bytes) -> None:
        self._send_head(status, [("content-type", kind)])
        self.wfile.write(content)

    def _send_head(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        # A running frontend calls the API address that it was built with, which is another origin.
        asked = self.headers.get("access-control-request-headers", "*")
        self.send_header("access-control-allow-origin", ORIGIN)
        self.send_header("access-control-allow-credentials", "true")
        self.send_header("access-control-allow-headers", asked)
        self.send_header("access-control-allow-methods", "GET, POST, PUT, PATCH, DELETE")
        self.end_headers()


def _forwardable(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    kept = (each for each in headers if each[0].lower() not in _NOT_FORWARDED)
    return [each for each in kept if not each[0].lower().startswith("access-control-")]
