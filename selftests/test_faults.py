"""Every kind of fault changes a call."""

import importlib.util
import threading
from typing import Literal

import httpx
import pytest

from mirofish_contracts.core import script
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, FaultKind, Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.waiting import until
from mirofish_contracts.llm import faults
from mirofish_contracts.stores import scripted_model

MARKER = "mfc0000000001"
FINAL_TURN = [{"role": "assistant", "content": "A tool call."}] * 3
REQUESTS = {
    "ontology": ("entity_types, edge_types, analysis_summary", [], {"max_tokens": 9000}),
    "time-config": ("total_simulation_hours", [], {"response_format": {"type": "json_object"}}),
    "section": ("Final Answer:", FINAL_TURN, {}),
    "agent": ("Act", [], {"tools": [{"type": "function", "function": {"name": "create_post"}}]}),
}


def seen_by_the_client(model, stage):
    prompt, turns, options = REQUESTS[stage]
    messages = [*turns, {"role": "user", "content": f"{prompt} in JSON for {MARKER}"}]
    body = {"model": "m", "messages": messages, **options}
    response = model.router.handler(httpx.Request("POST", "http://m/chat/completions", json=body))
    message = (response.json().get("choices") or [{"message": {}}])[0]["message"]
    tools = [each["function"] for each in message.get("tool_calls", ())]
    broken = response.headers.get("x-break-connection")
    return response.status_code, broken, message.get("content"), tools


@pytest.mark.parametrize("kind", [each for each in faults.EFFECTS if each not in ("stall", "slow")])
def test_each_kind_changes_a_call_and_the_ledger_says_exactly_where(kind):
    model, changed, recorded = scripted_model(Settings()), set(), set()
    for stage in REQUESTS:
        model.open(MARKER, Scenario())
        good = seen_by_the_client(model, stage)
        fault = Fault(kind=kind, stage=stage, field="entity_types.name", value=7)
        model.open(MARKER, Scenario(script=Script(faults=(fault,))))
        if seen_by_the_client(model, stage) != good:
            changed.add(stage)
        recorded |= {call.stage for call in model.calls(MARKER) if call.fault == kind}
        model.close(MARKER)
    assert changed
    assert recorded == changed


def test_a_slow_call_gets_the_good_answer_and_counts_as_no_fault(monkeypatch):
    model, waits = scripted_model(Settings()), []
    monkeypatch.setattr("mirofish_contracts.llm.ledger.time.sleep", waits.append)
    model.open(MARKER, Scenario())
    good = seen_by_the_client(model, "ontology")
    model.open(MARKER, Scenario(script=Script(faults=(Fault(kind="slow", stage="ontology"),))))
    assert seen_by_the_client(model, "ontology") == good
    assert (max(waits), model.calls(MARKER)[0].fault) == (faults.EFFECTS["slow"].delay, None)


def test_a_stall_holds_a_call_until_the_fault_is_removed():
    model = scripted_model(Settings())
    model.open(MARKER, Scenario(script=Script(faults=(Fault(kind="stall"),))))
    caller = threading.Thread(target=seen_by_the_client, args=(model, "ontology"), daemon=True)
    caller.start()
    assert until(lambda: [call.fault for call in model.calls(MARKER)] == ["stall"], 20)
    assert caller.is_alive()
    model.close(MARKER)
    caller.join(20)
    assert not caller.is_alive()


def test_a_kind_with_no_effect_stops_the_import(monkeypatch):
    monkeypatch.setattr(script, "FaultKind", FaultKind | Literal["brand-new"])
    spec = importlib.util.find_spec(faults.__name__)
    with pytest.raises(TypeError, match="brand-new"):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
