"""Logs in to a stack that requires it."""

import re
from typing import Any, NamedTuple

import httpx

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.redaction import register
from mirofish_contracts.core.settings import Login

_TOKENS = ("access_token", "accessToken", "token", "jwt")
_SHORTEST_TOKEN = 8


class Credentials(NamedTuple):
    headers: dict[str, str]
    storage: dict[str, str]
    """For the browser's local storage."""


def log_in(http: httpx.Client, url: str, login: Login, seconds: float) -> Credentials:
    sent: dict[str, Any] = {"data" if login.form else "json": login.body, "timeout": seconds}
    try:
        if login.sign_up:
            # It is refused once the user exists.
            http.post(url + login.sign_up, **sent)
        answer = http.post(url + login.path, **sent)
    except httpx.HTTPError as error:
        raise SetupError(f"The login at {login.path} got no answer: {error}.") from None
    if answer.is_error:
        raise SetupError(
            f"The login at {login.path} answered {answer.status_code}: {shorten(answer.text)}. "
            "Check [login] in the settings. A checkout starts with no users, so make one with "
            "launch.env or login.sign_up."
        )
    # Set as a header, since httpx would not send a secure cookie over plain HTTP.
    cookies = {cookie.name: cookie.value or "" for cookie in answer.cookies.jar}
    fields = cookies | _fields_of(answer)
    headers = _filled(login.headers, fields)
    if not headers and (token := next((fields[name] for name in _TOKENS if name in fields), "")):
        headers = {"Authorization": f"Bearer {token}"}
    if cookies:
        headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
    if not headers:
        raise SetupError(
            f"The login at {login.path} gave no cookie and no token. Say what to send in "
            f"login.headers. Its answer has the fields: {', '.join(fields) or 'none'}."
        )
    storage = _filled(login.storage, fields)
    sent_back = " ".join([*headers.values(), *storage.values()])
    register(each for each in fields.values() if len(each) >= _SHORTEST_TOKEN and each in sent_back)
    return Credentials(headers, storage)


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
