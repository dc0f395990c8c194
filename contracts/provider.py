"""What the stack sends is what a provider takes."""

from collections.abc import Iterator

from contracts.support.runs import agent_calls
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import History
from mirofish_contracts.core.script import SECOND_CALL_WORD
from mirofish_contracts.core.steps import AwaitEnd
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.pipeline import routes


@contract(
    "provider.requests-valid",
    "The provider refuses no request for its form.",
    boundary="runner -> model",
    causes=("tool-order", "json-unasked", "no-model", "no-messages"),
    must_reach=("agent",),
    help=Help(
        harm="crashes",
        tries="The scripted provider checks every request by the rules that real ones apply.",
        why="A real provider answers 400, and the turn or the job is lost.",
        fix="Send the request in the form that the refusal names.",
    ),
)
def requests_valid(history: History) -> Iterator[Finding]:
    # A generated request may have rubbish passed on, which is for `api.rejects-invalid`.
    if history.act(Request):
        return
    for stage in dict.fromkeys(call.stage for call in history.calls):
        calls = history.calls_at(stage)
        yield Held(stage)
        for rule in dict.fromkeys(filter(None, (call.refusal for call in calls))):
            refused = [call for call in calls if call.refusal == rule]
            seen = f"the provider refused {len(refused)} of {len(calls)} {stage} calls"
            yield Broken(rule, f"{seen}: {refused[0].fault}", stage)


@contract(
    "provider.calls-answered",
    "Two tool calls in one of an agent's replies are both answered.",
    boundary="model -> runner",
    behind="run",
    causes=("left-unanswered", "dropped"),
    help=Help(
        harm="crashes",
        tries="An agent's reply holds two tool calls.",
        why="Users report runs in which the provider refuses every later turn of that agent.",
        fix="Answer each tool call before the next request.",
        steps=("await-end",),
    ),
)
def calls_answered(history: History) -> Iterator[Finding]:
    if all(fault.kind != "two-calls" for fault in history.scenario.script.faults):
        return
    calls, end = agent_calls(history), history.act(AwaitEnd)
    first = next((call for call in calls if call.fault == "two-calls"), None)
    later = [c for c in calls if first and c.agent == first.agent and c.at > first.at]
    if not (first and later and end):
        yield Unsure(f"no agent called again after its two tool calls: {history.obstacle()}")
    elif any(call.refusal == "tool-order" for call in later):
        yield Broken("left-unanswered", "the provider refused the agent's next request for it")
    # A stack may answer the second call by declining it, or keep no memory of either.
    elif SECOND_CALL_WORD in str(end.data(routes.ACTIONS)) or (
        later[0].tool_replies - first.tool_replies >= 2
    ):
        yield Held()
    else:
        yield Broken("dropped", "the second call got no result, and is not among the actions")
