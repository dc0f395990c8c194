"""Forwards a stack's planning calls to the user's model. Nothing else in the suite costs money."""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import httpx

from mirofish_contracts.core.estimates import Answer
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.markers import markers_in
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.redaction import MASK, redact
from mirofish_contracts.llm.reply import Failure, Reply, ToolCall
from mirofish_contracts.llm.wire.chat_completions import MODEL
from mirofish_contracts.llm.wire.chat_request import CHARACTERS_PER_TOKEN, ChatRequest
from mirofish_contracts.tools.estimate import provider_errors
from mirofish_contracts.tools.estimate.translation import translate

_NEVER_FORWARDED = ("agent", "interview")
_CONNECT_SECONDS = 15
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
        self._last_error = Failure("the estimate has stopped", 403)
        self._cap_name = "max_tokens"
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
        answer.error = _summary(outcome) if isinstance(outcome, Failure) else ""
        if isinstance(outcome, Reply) and stage == "ontology" and outcome.content:
            # Every extraction prompt quotes the descriptions, and so will carry the marker.
            marker = "".join(markers_in(chat.raw)[:1])
            return replace(outcome, content=_DESCRIPTION.sub(rf"\g<0>{marker} ", outcome.content))
        return outcome

    def _ask(self, chat: ChatRequest, answer: Answer) -> Reply | Failure:
        try:
            request = translate(chat)
        except (TypeError, LookupError):
            return Failure("a field of the request has the wrong type")
        body, url = request.body, f"{self._endpoint.url}/chat/completions"
        answer.altered = sorted(request.lost | self._overridden(chat, body))
        names_the_cap = chat.protocol != "chat" and "max_tokens" in body
        if names_the_cap:
            body[self._cap_name] = body.pop("max_tokens")
        try:
            response = self._post(url, body)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            return self._stop(f"Cannot reach {url}: {error}. Start the server, or fix --model-url.")
        except (httpx.HTTPError, RuntimeError) as error:
            return Failure(redact(f"the call failed: {error!r}"), 502)
        text = self._without_key(response.text)
        if failure := provider_errors.failure_in(response, text):
            refused = (failure.code, failure.parameter) == ("unsupported_parameter", "max_tokens")
            if refused and names_the_cap and "max_tokens" in body:
                # The name was our choice. OpenAI's reasoning models take only this one.
                self._cap_name = "max_completion_tokens"
                return self._ask(chat, answer)
            if remedy := provider_errors.remedy_for(failure):
                said = _summary(failure).rstrip(".")
                return self._stop(f"{url} answered {said}. {remedy}", failure)
            return failure
        try:
            return _read(json.loads(text), chat, answer)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
            return self._stop(
                f"{url} answered with no chat completion: {shorten(text, 300)} "
                f"{provider_errors.CHECK_URL}"
            )

    def _post(self, url: str, body: dict[str, Any]) -> httpx.Response:
        text = json.dumps(body | {"model": self._endpoint.model})
        # The model must see the prompt of a real run, which has no marker.
        for marker in markers_in(text):
            text = re.sub(rf" \({marker}\)|(?<!\w){marker} |{marker}", "", text)
        return self._http.post(url, content=text, headers={"content-type": "application/json"})

    def _overridden(self, chat: ChatRequest, body: dict[str, Any]) -> set[str]:
        """The parameters that the relay overrides, or whose results it does not hand back."""
        asked, model = chat.body.get("model"), self._endpoint.model
        applies = {
            f"model {asked} (sent as {model})": asked not in (model, MODEL),
            "n (the stack got the first choice only)": body.get("n") not in (None, 1),
            "logprobs (the stack did not get the model's)": bool(body.get("logprobs")),
        }
        return {name for name in applies if applies[name]}

    def _stop(self, reason: str, cause: Failure | None = None) -> Failure:
        """Ends all forwarding. The provider's error, if there is one, answers every later call."""
        if not self.stopped:
            if cause and cause.status >= httpx.codes.BAD_REQUEST:
                headers = cause.headers | {"x-should-retry": "false"}
                self._last_error = replace(cause, headers=headers)
            self.stopped = redact(reason)
        return self._last_error

    def _without_key(self, text: str) -> str:
        """Masks the key, which a server may echo. A short one, such as `ollama`, is no secret."""
        key = self._endpoint.key
        return text.replace(key, MASK) if len(key) > 8 else text


def _summary(failure: Failure) -> str:
    return shorten(redact(provider_errors.describe(failure)), 300)


def _read(content: dict[str, Any], chat: ChatRequest, answer: Answer) -> Reply | Failure:
    choice, usage = content["choices"][0], content.get("usage") or {}
    message, sent = choice["message"], len(chat.prompt) // CHARACTERS_PER_TOKEN
    functions = [each["function"] for each in message.get("tool_calls") or ()]
    text = message.get("content")
    text = None if text is None else _encodable(text)
    # A stack that forces a tool gets its answer as the arguments.
    answer.text = text or (_encodable(functions[0]["arguments"]) if functions else "")
    answer.cut_short = choice.get("finish_reason") == "length"
    answer.input_tokens = int(usage.get("prompt_tokens") or sent)
    cached = mapping(usage.get("prompt_tokens_details")).get("cached_tokens")
    cached = int(cached or usage.get("prompt_cache_hit_tokens") or 0)
    answer.cached_tokens = min(cached, answer.input_tokens)
    answer.output_tokens = int(
        usage.get("completion_tokens") or len(answer.text) // CHARACTERS_PER_TOKEN
    )
    answer.prompt_cut = answer.input_tokens < sent / 2
    try:
        calls = [
            ToolCall(each["name"], json.loads(each["arguments"] or "{}")) for each in functions
        ]
    except ValueError:
        return Failure("the model called a tool with arguments that are not JSON", 502)
    return Reply(
        text,
        tuple(calls),
        reasoning=message.get("reasoning_content") or message.get("reasoning"),
        finish_reason=choice.get("finish_reason") or "stop",
        prompt_tokens=answer.input_tokens,
    )


def _encodable(value: object) -> str:
    return str(value).encode(errors="replace").decode()
