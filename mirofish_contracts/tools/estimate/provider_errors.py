"""Reads an error of the user's provider, and tells whether a later call could succeed."""

import contextlib
import json
import re
from http import HTTPStatus

import httpx

from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.llm.reply import Failure

CHECK_URL = "Check --model-url: an OpenAI-compatible API's address usually ends in /v1."
_CHECK_KEY = "Check the key in the variable that --api-key-env names"
_CHECK_BALANCE = "Check the account's balance, and the key's limit."
_REMEDY_BY_STATUS = {
    401: f"{_CHECK_KEY}.",
    402: _CHECK_BALANCE,
    403: f"{_CHECK_KEY}, and its limit.",
    404: "Check --model, and --model-url, which usually ends in /v1.",
}
# Some providers report these as 400 or 429, like errors that pass. The words are the providers'.
_REMEDY_BY_WORDS = {
    r"insufficient[_ ](quota|balance|credits)|billing_(hard_limit|not_active)|arrearage"
    r"|exceeded_current_quota|(budget|spend_limit|usage_limit)_exceeded"
    r"|credit_balance_exhausted|credit balance is too low": _CHECK_BALANCE,
    r"invalid_?api_?key|api_key_invalid|api key (not valid|expired)|valid api key"
    r"|account_deactivated": f"{_CHECK_KEY}.",
    r"model_not_found": "Check --model.",
}
# The headers that clients read to decide on a retry.
_KEPT_HEADERS = re.compile(r"retry-after(-ms)?|x-should-retry|x-request-id|x-ratelimit-.*")


def failure_in(response: httpx.Response, text: str) -> Failure | None:
    """The whole error, if the response is one. `text` is its body without the user's key."""
    body = None
    with contextlib.suppress(ValueError, RecursionError):
        body = json.loads(text)
    # Gemini puts its error in a list, and vLLM may put the fields at the top.
    holder = mapping(next(iter(rows(body)), body))
    error = mapping(holder.get("error")) or holder
    status, code = response.status_code, error.get("code")
    if response.is_success:
        # A router that has already sent its status reports the error in the body.
        if holder.get("choices") or not holder.get("error"):
            return None
        status = code if isinstance(code, int) and code in range(400, 600) else 502
    said = (error.get("message"), holder.get("error"), text, response.reason_phrase)
    return Failure(
        message=next((each for each in said if each and isinstance(each, str)), "no message"),
        status=status,
        type=error.get("type") or ("api_error" if response.is_server_error else Failure.type),
        code=code,
        parameter=error.get("param"),
        headers={k: v for k, v in response.headers.items() if _KEPT_HEADERS.fullmatch(k)},
        body=body if holder else None,
    )


def remedy_for(failure: Failure) -> str | None:
    """What the user must do, if no retry can help."""
    if failure.status < HTTPStatus.BAD_REQUEST:
        return CHECK_URL
    words = f"{failure.type} {failure.code} {failure.message}"
    named = (each for pattern, each in _REMEDY_BY_WORDS.items() if re.search(pattern, words, re.I))
    return next(named, _REMEDY_BY_STATUS.get(failure.status))


def describe(failure: Failure) -> str:
    names = (str(each) for each in (failure.status, failure.code, failure.parameter) if each)
    return f"{' '.join(dict.fromkeys(names))}: {failure.message}"
