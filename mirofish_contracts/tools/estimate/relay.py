"""Forwards a stack's planning calls to the user's model. Nothing else in the suite costs money."""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import httpx

from mirofish_contracts.core.estimates import Answer
from mirofish_contracts.core.markers import markers_in
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.redaction import MASK, redact
from mirofish_contracts.llm.reply import Failure, Reply, ToolCall
from mirofish_contracts.llm.wire.chat_request import CHARACTERS_PER_TOKEN, ChatRequest

_NEVER_FORWARDED = ("agent", "interview")
_CONNECT_SECONDS = 15
# A retry would not help with these statuses.
_REMEDIES = {
    401: "Check the key in the variable that --api-key-env names.",
    402: "Check the account's balance.",
    403: "Check the key in the variable that --api-key-env names, and its limit.",
    404: "Check --model, and --model-url, which usually ends in /v1.",
}
_NO_MODEL = "Check --model-url: an OpenAI-compatible API's address usually ends in /v1."
_DESCRIPTION = re.compile(r'"description"\s*:\s*"')


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    max_calls: int
    scripted: tuple[str, ...] = ()
    """The stages that are left to the script."""
    key: str = field(default="", repr=False)
    use_proxy: bool = False


class Relay:
    def __init__(self, endpoint: Endpoint, seconds: float, say: Callable[[str], None]) -> None:
        self.answers: list[Answer] | None = None
        """Where calls are recorded. While it is None, nothing is forwarded."""
        self.stopped = ""
        """Why nothing more is forwarded."""
        self._endpoint, self._say = endpoint, say
        self._scripted = {*endpoint.scripted, *_NEVER_FORWARDED}
        self._calls = 0
        self._lock = threading.Lock()
        self._http = httpx.Client(
            headers={"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {},
            timeout=httpx.Timeout(seconds, connect=_CONNECT_SECONDS),
            trust_env=endpoint.use_proxy,
        )

    def close(self) -> None:
        self.answers = None
        self._http.close()

    def __call__(self, stage: str, chat: ChatRequest) -> Reply | Failure | None:
        if (answers := self.answers) is None or stage in self._scripted:
            return None
        most = self._endpoint.max_calls
        with self._lock:
            if self.stopped or self._calls >= most:
                return self._stop(f"It stopped at --max-calls {most}. Raise that to go on.")
            self._calls += 1
            self._say(f"{stage}: call {self._calls} of at most {most}")
            answers.append(answer := Answer(stage=stage, error="no answer had come"))
        outcome = self._ask(chat, answer)
        answer.error = outcome.message if isinstance(outcome, Failure) else ""
        if isinstance(outcome, Reply) and stage == "ontology" and outcome.content:
            # Every extraction prompt quotes the descriptions, and so will carry the marker.
            marker = "".join(markers_in(chat.raw)[:1])
            return replace(outcome, content=_DESCRIPTION.sub(rf"\g<0>{marker} ", outcome.content))
        return outcome

    def _ask(self, chat: ChatRequest, answer: Answer) -> Reply | Failure:
        body = {name: value for name, value in chat.body.items() if not name.startswith("stream")}
        text = json.dumps(body | {"model": self._endpoint.model})
        # The model must see the prompt of a real run, which has no marker.
        for marker in markers_in(text):
            text = re.sub(rf" \({marker}\)|(?<!\w){marker} |{marker}", "", text)
        url = f"{self._endpoint.url}/chat/completions"
        try:
            response = self._http.post(
                url, content=text, headers={"content-type": "application/json"}
            )
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            return self._stop(f"Cannot reach {url}: {error}. Start the server, or fix --model-url.")
        except (httpx.HTTPError, RuntimeError) as error:
            return Failure(redact(f"the call failed: {error!r}"), 502)
        status, excerpt = response.status_code, shorten(response.text, 300)
        if status in _REMEDIES or response.is_redirect:
            return self._stop(
                f"{url} answered {status}: {excerpt} {_REMEDIES.get(status, _NO_MODEL)}"
            )
        if response.is_error:
            wait = response.headers.get("retry-after", "")
            return Failure(
                excerpt, status, headers={"retry-after": wait} if wait.isdecimal() else {}
            )
        try:
            content = json.loads(self._without_key(response.text))
            if not content.get("choices") and content.get("error"):
                return Failure(excerpt, 502)
            return _read(content, chat, answer)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
            return self._stop(f"{url} answered with no chat completion: {excerpt} {_NO_MODEL}")

    def _stop(self, reason: str) -> Failure:
        self.stopped = self.stopped or redact(reason)
        return Failure("the estimate has stopped", 403)

    def _without_key(self, text: str) -> str:
        """Masks the key, which a server may echo. A short one, such as `ollama`, is no secret."""
        key = self._endpoint.key
        return text.replace(key, MASK) if len(key) > 8 else text


def _read(content: dict[str, Any], chat: ChatRequest, answer: Answer) -> Reply:
    choice, usage = content["choices"][0], content.get("usage") or {}
    message, sent = choice["message"], len(chat.prompt) // CHARACTERS_PER_TOKEN
    text = message.get("content")
    answer.text = "" if text is None else str(text).encode(errors="replace").decode()
    answer.cut_short = choice.get("finish_reason") == "length"
    answer.input_tokens = int(usage.get("prompt_tokens") or sent)
    answer.output_tokens = int(
        usage.get("completion_tokens") or len(answer.text) // CHARACTERS_PER_TOKEN
    )
    answer.prompt_cut = answer.input_tokens < sent / 2
    functions = [each["function"] for each in message.get("tool_calls") or ()]
    return Reply(
        None if text is None else answer.text,
        tuple(ToolCall(each["name"], json.loads(each["arguments"])) for each in functions),
        reasoning=message.get("reasoning_content") or message.get("reasoning"),
        finish_reason=choice.get("finish_reason") or "stop",
    )
