"""Scripts a provider in another process, so that every worker can share one running stack."""

import json
import time
from typing import Any

import httpx

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.history import Call
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.llm.server import CONTROL_PREFIX
from mirofish_contracts.pipeline.round_count import script_to_play

DEFAULT_ADDRESS = "127.0.0.1:5055"


def provider_url(settings: Settings) -> str:
    address = (settings.provider or DEFAULT_ADDRESS).rstrip("/").removesuffix("/v1")
    return address if "://" in address else f"http://{address}"


def add_control_routes(model: ScriptedModel) -> None:
    model.given = None

    def control(request: httpx.Request, action: str) -> httpx.Response:
        asked = json.loads(request.content)
        marker = asked.get("marker", "")
        answer: Any = None
        match action:
            case "open":
                model.open(marker, Scenario.model_validate(asked["scenario"]))
            case "set-faults":
                model.set_faults(marker, Script.model_validate(asked["script"]).faults)
            case "set-profile":
                model.set_profile(marker, asked["name"])
            case "calls":
                calls = model.calls(marker)[asked["since"] :]
                answer = [call.model_dump(exclude_defaults=True) for call in calls]
            case "close":
                model.close(marker)
            case "oddities":
                answer = model.oddities()
        return httpx.Response(200, text=json.dumps({"answer": answer}))

    model.router.post(path__regex=rf"^{CONTROL_PREFIX}(?P<action>[a-z-]+)$").mock(
        side_effect=control
    )


class RemoteProvider:
    """Both processes run on one machine, so they read one monotonic clock."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._http = httpx.Client(base_url=url, trust_env=False, timeout=30)
        self._settled: dict[str, list[Call]] = {}
        self._before = self._ask("oddities")

    def open(self, marker: str, scenario: Scenario) -> None:
        # The provider need not know the steps, which may come from an extension.
        played = scenario.model_copy(update={"script": script_to_play(scenario)})
        self._ask("open", marker=marker, scenario=played.model_dump(exclude={"steps"}))
        self._settled[marker] = []

    def set_faults(self, marker: str, faults: tuple[Fault, ...]) -> None:
        self._ask("set-faults", marker=marker, script=Script(faults=faults).model_dump())

    def set_profile(self, marker: str, name: str | None) -> None:
        self._ask("set-profile", marker=marker, name=name)

    def calls(self, marker: str) -> list[Call]:
        settled = self._settled[marker]
        recent = self._ask("calls", marker=marker, since=len(settled))
        calls = settled + [Call(**call) for call in recent]
        # A call's outcome is entered after its arrival, so young ones are fetched again.
        self._settled[marker] = [call for call in calls if call.at < time.monotonic() - 10]
        return calls

    def close(self, marker: str) -> None:
        del self._settled[marker]
        self._ask("close", marker=marker)

    def oddities(self) -> dict[str, list[str]]:
        now = self._ask("oddities")
        return {kind: sorted({*now[kind]} - {*before}) for kind, before in self._before.items()}

    def _ask(self, action: str, **arguments: Any) -> Any:
        try:
            response = self._http.post(f"{CONTROL_PREFIX}{action}", content=json.dumps(arguments))
            return response.raise_for_status().json()["answer"]
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError) as error:
            raise SetupError(
                f"No scripted provider answers at {self._url} ({error}). Start one with "
                "`mirofish-contracts provider`, give the stack the settings that it prints, "
                "and pass its address with --provider."
            ) from None
