"""Serves the provider's routes on a real socket, since the stack is another process.

The same socket is the stack's HTTP proxy: a request for any other address is refused and listed.
"""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

import httpx
from respx.models import AllMockedAssertionError

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.script import NOT_SERVED
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.llm.reply import Failure
from mirofish_contracts.llm.wire import chat_completions
from mirofish_contracts.llm.wire.routes import BREAK_HEADER

CONTROL_PREFIX = "/control/"
_LARGEST_REQUEST = 256 << 20


class ProviderServer(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False

    def __init__(self, model: ScriptedModel, host: str = "127.0.0.1", port: int = 0) -> None:
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise SetupError(
                f"The provider cannot listen on {host}:{port}: {error.strerror}. "
                "Choose another address."
            ) from None
        self.model = model
        self.address = f"{host}:{self.server_address[1]}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ProviderServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Runners are often killed in the middle of a call.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_CONNECT(self) -> None:
        self._refuse(self.path.rpartition("@")[2])

    def _serve(self) -> None:
        target = urlsplit(self.path)
        if target.netloc not in ("", self.server.address):
            return self._refuse(target.netloc.rpartition("@")[2])
        size = int(self.headers.get("content-length") or 0)
        if size > _LARGEST_REQUEST:
            self.close_connection = True
            return self._send_error("the request is too large", 413)
        is_chunked = "transfer-encoding" in self.headers
        content = self._read_chunks() if is_chunked else self.rfile.read(size)
        if len(content) < size:
            raise ConnectionResetError
        if target.path.startswith(CONTROL_PREFIX) and not self._from_this_machine():
            return self._send_error("only this machine may script the provider", 403)
        url = f"{self.server.url}{target.path}{'?' if target.query else ''}{target.query}"
        request = httpx.Request(self.command, url, headers=self.headers.items(), content=content)
        router = self.server.model.router
        try:
            response = router.handler(request)
        except AllMockedAssertionError:
            self.server.model.note("unrecognised_calls", f"{self.command} {target.path}")
            response = chat_completions.error(Failure(NOT_SERVED, 404))
        finally:
            # respx keeps every request, and the ledger already has what matters.
            router.reset()
        self._send(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = _serve

    def _read_chunks(self) -> bytes:
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0].strip() or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _from_this_machine(self) -> bool:
        peer: str = self.client_address[0]
        return peer.startswith("127.") or peer == self.connection.getsockname()[0]

    def _refuse(self, host: str) -> None:
        self.server.model.note_refused(host)
        self.close_connection = True
        self._send_error("mirofish-contracts refuses outbound requests", 403)

    def _send_error(self, message: str, status: int) -> None:
        self._send(chat_completions.error(Failure(message, status)))

    def _send(self, response: httpx.Response) -> None:
        content = response.read()
        breaking = response.headers.get(BREAK_HEADER)
        if breaking != "dropped":
            self.send_response(response.status_code)
            for name, value in response.headers.items():
                if name not in (BREAK_HEADER, "content-length"):
                    self.send_header(name, value)
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content[: len(content) // 2] if breaking else content)
        if breaking:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
