"""Reads the replies of the user's model, and makes the scenario that plays them again."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from mirofish_contracts.core.estimates import Answer
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import HOURS, MINUTES
from mirofish_contracts.core.text import count, number
from mirofish_contracts.tools.past_runs.config import Config, agents_in


def object_in(text: str) -> Config:
    """The JSON object in a reply, whatever text surrounds it. Empty if there is none."""
    text = text.rpartition("</think>")[2]
    try:
        return dict(json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0])
    except (ValueError, RecursionError):
        return {}


def last_replies(answers: Sequence[Answer]) -> dict[str, str]:
    """The last reply at each stage. The batches of `agent-config` are joined into one."""
    given = [each for each in answers if not each.error]
    texts = {each.stage: each.text for each in given}
    batches = [agents_in(object_in(each.text)) for each in given if each.stage == "agent-config"]
    rows = {str(row.get("agent_id")): row for batch in batches for row in batch}
    if batches and len(rows) > len(batches[-1]):
        texts["agent-config"] = json.dumps({"agent_configs": [*rows.values()]}, ensure_ascii=False)
    return texts


def replaying(scenario: Scenario, replies: dict[str, str], agents: int) -> Scenario:
    """The scenario with the replies in its script, and without the user's documents."""
    verbatim, clock = dict(replies), scenario.script.replies["time-config"]
    if agents:
        # It would quote the documents. The script finds as many agents instead.
        verbatim.pop("extraction", None)
    if "time-config" in replies:
        # The stack gets the text. These fields tell the contracts what it says.
        answered = object_in(replies["time-config"])
        clock = {name: _as_json(answered[name]) for name in (HOURS, MINUTES) if name in answered}
    changes = {"verbatim": verbatim, "replies": {"time-config": clock}}
    script = scenario.script.model_copy(update=changes | ({"agents": agents} if agents else {}))
    return scenario.model_copy(update={"documents": (Document(),), "script": script})


def _as_json(value: Any) -> Any:
    return str(value) if isinstance(value, float) and number(value) is None else value


def problems_in(answers: Sequence[Answer]) -> Iterator[str]:
    """Yields a sentence for each way in which planning calls went wrong."""
    affected = {
        "failed": [a for a in answers if a.error],
        "had a reply that was cut short": [a for a in answers if a.cut_short],
        "had no JSON object in the reply": [
            a for a in answers if not a.error and not object_in(a.text)
        ],
        "had a prompt that the server seems to have cut": [a for a in answers if a.prompt_cut],
    }
    for problem, calls in affected.items():
        if stages := Counter(each.stage for each in calls):
            where = ", ".join(f"{n} at {stage}" for stage, n in stages.items())
            yield f"{len(calls)} of {count(len(answers), 'planning call')} {problem}: {where}."
    if failed := affected["failed"]:
        yield f"The last failure was {failed[-1].error}"
    if altered := sorted({name for each in answers for name in each.altered}):
        yield (
            f"These parameters of the stack could not be relayed as they were: {', '.join(altered)}"
            ". A real run's answers and cost may differ."
        )
