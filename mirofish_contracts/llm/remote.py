"""Scripts a provider in another process, so that every worker can share one running stack."""

import json
import time
from typing import Any

import httpx
from pydantic import BaseModel, validate_call

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.history import Call
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.llm.server import CONTROL_PREFIX
from mirofish_contracts.pipeline.round_count import script_to_play

DEFAULT_ADDRESS = "127.0.0.1:5055"
_METHODS = (
    "open",
    "set_faults",
    "set_preset",
    "hold",
    "forget_agents",
    "calls",
    "close",
    "anomalies",
)


def provider_url(settings: Settings) -> str:
    address = (settings.provider or DEFAULT_ADDRESS).rstrip("/").removesuffix("/v1")
    return address if "://" in address else f"http://{address}"


def add_control_routes(model: ScriptedModel) -> None:
    """Lets a `RemoteProvider` call the model's methods."""
    model.given = None
    methods = {name: validate_call(getattr(model, name)) for name in _METHODS}

    def control(request: httpx.Request, name: str) -> httpx.Response:
        answer = {"answer": methods[name](**json.loads(request.content))}
        text = json.dumps(answer, default=lambda call: call.model_dump(exclude_defaults=True))
        return httpx.Response(200, text=text)

    pattern = f"^{CONTROL_PREFIX}(?P<name>{'|'.join(methods)})$"
    model.router.post(path__regex=pattern).mock(side_effect=control)


class RemoteProvider:
    """A provider in another process. It is on this machine, so both read one monotonic clock."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._http = httpx.Client(base_url=url, trust_env=False, timeout=30)
        self._settled: dict[str, list[Call]] = {}
        self._before = self._ask("anomalies")

    def open(self, marker: str, scenario: Scenario) -> None:
        # The provider may not know the steps, which can come from an extension.
        played = scenario.model_copy(update={"script": script_to_play(scenario)})
        self._ask("open", marker=marker, scenario=played.model_dump(exclude={"steps"}))
        self._settled[marker] = []

    def set_faults(self, marker: str, faults: tuple[Fault, ...]) -> None:
        self._ask("set_faults", marker=marker, faults=faults)

    def set_preset(self, marker: str, name: str | None) -> None:
        self._ask("set_preset", marker=marker, name=name)

    def hold(self, marker: str, call: int | None, platform: str | None = None) -> None:
        self._ask("hold", marker=marker, call=call, platform=platform)

    def forget_agents(self, marker: str) -> None:
        self._ask("forget_agents", marker=marker)

    def calls(self, marker: str) -> list[Call]:
        settled = self._settled[marker]
        calls = settled + [Call(**c) for c in self._ask("calls", marker=marker, since=len(settled))]
        # A call's outcome is recorded after its arrival, so recent ones are fetched again.
        self._settled[marker] = [call for call in calls if call.at < time.monotonic() - 10]
        return calls

    def close(self, marker: str) -> None:
        del self._settled[marker]
        self._ask("close", marker=marker)

    def anomalies(self) -> dict[str, list[str]]:
        now = self._ask("anomalies")
        return {kind: sorted({*now[kind]} - {*before}) for kind, before in self._before.items()}

    def _ask(self, method: str, **arguments: Any) -> Any:
        try:
            content = json.dumps(arguments, default=BaseModel.model_dump)
            response = self._http.post(CONTROL_PREFIX + method, content=content)
            return response.raise_for_status().json()["answer"]
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError) as error:
            raise SetupError(
                f"No scripted provider answers at {self._url} ({error}). Start one with "
                "`mirofish-contracts provider`, give the stack the settings that it prints, "
                "and pass its address with --provider."
            ) from None
