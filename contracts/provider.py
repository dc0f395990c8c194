"""What the stack sends is what a provider takes."""

from collections.abc import Iterator

from mirofish_contracts.model.api_steps import Request
from mirofish_contracts.model.history import History
from mirofish_contracts.model.judging import Broken, Finding, Held, contract


@contract(
    "provider.requests-valid",
    "The provider refuses no request for its form.",
    boundary="runner -> model",
    causes=("tool-order", "json-unasked", "no-model", "no-messages"),
    must_reach=("agent",),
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
