"""Gets what a stack demands of a client: a CSRF token, and a login."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import httpx

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.redaction import register
from mirofish_contracts.core.settings import Login

CSRF = re.compile("[cx]srf", re.IGNORECASE)
USUAL_CSRF_PATHS = ("/api/csrf-token", "/api/csrf", "/api/auth/csrf", "/csrf-token", "/")
# Each framework has its own name for it.
_CSRF_HEADERS = ("X-CSRFToken", "X-CSRF-Token", "X-XSRF-TOKEN")
_TOKENS = ("access_token", "accessToken", "token", "jwt")
_SHORTEST_TOKEN = 8


class Credentials(NamedTuple):
    headers: dict[str, str]
    storage: dict[str, str]
    """For the browser's local storage."""


def obtain(
    http: httpx.Client, url: str, login: Login | None, csrf_paths: Sequence[str], seconds: float
) -> Credentials:
    """Does what the stack's own page would. `csrf_paths` are read until one gives a token."""
    client = _Visitor(http, url, seconds)
    client.ask_for_csrf_token(csrf_paths)
    storage = client.log_in(login) if login else {}
    if login:
        # A login may begin a new session, with a new token.
        client.ask_for_csrf_token(csrf_paths)
        # Without a login they open nothing, and each secret makes redaction slower.
        register(each for each in client.cookies.values() if len(each) >= _SHORTEST_TOKEN)
    return Credentials(client.headers() if login or client.csrf_token else {}, storage)


class _Visitor:
    """Keeps the cookies and tokens of one visit."""

    def __init__(self, http: httpx.Client, url: str, seconds: float) -> None:
        self._http, self._url, self._seconds = http, url, seconds
        self.cookies: dict[str, str] = {}
        self._login_headers: dict[str, str] = {}
        self.csrf_token = ""

    def headers(self) -> dict[str, str]:
        headers = dict.fromkeys(_CSRF_HEADERS if self.csrf_token else (), self.csrf_token)
        if self.cookies:
            # Set as a header, since httpx would not send a secure cookie over plain HTTP.
            headers["Cookie"] = "; ".join(f"{name}={v}" for name, v in self.cookies.items())
        return headers | self._login_headers

    def _send(self, method: str, path: str, **body: Any) -> tuple[httpx.Response, dict[str, str]]:
        """Returns the answer, and its cookies and fields. A CSRF token among them is kept."""
        request = {"headers": self.headers(), "timeout": self._seconds, **body}
        with self._http.stream(method, self._url + path, **request) as answer:
            # A page that we only try may be a stream with no end.
            is_read = method == "POST" or "content-length" in answer.headers
            fields = _fields_of(answer) if is_read and answer.read() else {}
        cookies = {cookie.name: cookie.value or "" for cookie in answer.cookies.jar}
        self.cookies |= cookies
        offered = [*fields.items(), *answer.headers.items()]
        offered += [(name, unquote(value)) for name, value in cookies.items()]
        is_tokens_route = answer.is_success and CSRF.search(path)
        for name, value in offered:
            is_token = (CSRF.search(name) and "refresh" not in name) or (
                is_tokens_route and name in _TOKENS
            )
            if is_token and re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", value):
                self.csrf_token = value
                break
        return answer, cookies | fields

    def ask_for_csrf_token(self, paths: Sequence[str]) -> None:
        known = self.csrf_token
        for path in paths:
            with contextlib.suppress(httpx.HTTPError):
                self._send("GET", path)
            if self.csrf_token != known:
                return

    def log_in(self, login: Login) -> dict[str, str]:
        """Logs in, and returns what the browser must have in its local storage."""
        sent = {"data" if login.form else "json": login.body}
        try:
            if login.sign_up:
                # It is refused once the user exists.
                self._send("POST", login.sign_up, **sent)
            answer, fields = self._send("POST", login.path, **sent)
        except httpx.HTTPError as error:
            raise SetupError(f"The login at {login.path} got no answer: {error}.") from None
        if answer.is_error:
            raise SetupError(
                f"The login at {login.path} answered {answer.status_code}: {shorten(answer.text)}. "
                "Check [login] in the settings. A checkout starts with no users, so make one with "
                "launch.env or login.sign_up."
            )
        headers = _filled(login.headers, fields)
        if not headers and (token := next((fields[n] for n in _TOKENS if n in fields), "")):
            headers = {"Authorization": f"Bearer {token}"}
        if not (headers or self.cookies):
            raise SetupError(
                f"The login at {login.path} gave no cookie and no token. Say what to send in "
                f"login.headers. Its answer has the fields: {', '.join(fields) or 'none'}."
            )
        self._login_headers, storage = headers, _filled(login.storage, fields)
        sent_back = " ".join([*self.headers().values(), *storage.values()])
        register(v for v in fields.values() if len(v) >= _SHORTEST_TOKEN and v in sent_back)
        return storage


def _fields_of(answer: httpx.Response) -> dict[str, str]:
    """Returns the strings and integers at any depth of the body, by key."""
    try:
        objects = [each for each in values_in(answer.json()) if isinstance(each, dict)]
    except ValueError:
        return {}
    pairs = (pair for each in reversed(objects) for pair in each.items())
    return {name: str(value) for name, value in pairs if type(value) in (str, int)}


def _filled(templates: dict[str, str], fields: dict[str, str]) -> dict[str, str]:
    def value(match: re.Match[str]) -> str:
        if match[1] not in fields:
            raise SetupError(
                f"[login] uses {match[0]}, but the login's answer has no such field or cookie. "
                f"Choose from: {', '.join(fields) or 'nothing'}."
            )
        return fields[match[1]]

    return {name: re.sub(r"\{([\w-]+)\}", value, text) for name, text in templates.items()}
