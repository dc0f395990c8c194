"""What the report's model asks of its tools, and what they give back."""

import itertools
import re
from collections.abc import Iterator

from contracts.support.canaries import done, owner_of, resident, residents_by_id
from contracts.support.trail import Trail, unowned
from mirofish_contracts.core.contract import Finding
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.steps import Build
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in

_STATION = "the section prompts"


def tool_results(history: History, act: Act, calls: list[Call]) -> Iterator[Finding]:
    build = done(history, Build)
    has_facts = build and canaries_in(build.data(routes.GRAPH), "fact")
    for call, following in itertools.pairwise(calls):
        tool = re.search(r'<tool_call>\s*{"name": "(\w+)"', call.reply)
        if not (tool and following.prompt.startswith(call.prompt)):
            continue
        result = following.prompt[len(call.prompt) :]
        if tool[1] == canaries.INTERVIEW_TOOL:
            meanwhile = [each for each in history.calls if call.at < each.at < following.at]
            yield from _interviews(history, act, meanwhile, result)
        elif has_facts:
            found = unowned("a fact of the graph" for _ in canaries_in(result, "fact"))
            trail = Trail(history, f"result of {tool[1]}", unowned(["a fact of the graph"]))
            yield from trail.at(_STATION, found, act)


def _interviews(history: History, act: Act, calls: list[Call], result: str) -> Iterator[Finding]:
    # There are none once the run is closed.
    if not (held := [call for call in calls if call.stage == "interview"]):
        return
    if any(call.stage == "agent-selection" for call in calls):
        by_id = residents_by_id(history)
        chosen = unowned(by_id[key] for key in map(str, canaries.CONSULTED) if key in by_id)
        asked = unowned(map(owner_of, held))
        yield from Trail(history, "chosen agent", chosen).at("the interview prompt", asked, act)
    questions = canaries_in([call.reply for call in calls if call.stage == "questions"])
    heard = unowned(each for call in held for each in call.words)
    yield from Trail(history, "report's question", unowned(questions)).at(
        "the interview prompt", heard, act
    )

    speakers = {each: owner_of(call) for call in held for each in canaries_in(call.reply, "voice")}
    trail = Trail(history, "interview answer", unowned(speakers))
    yield from trail.at(_STATION, unowned(canaries_in(result)), act)
    # A name may stand before its answer or after it, so they are paired by their order.
    spoke = list(dict.fromkeys(speakers[e] for e in canaries_in(result) if e in speakers))
    named = list(dict.fromkeys(filter(None, map(resident, result.split()))))
    credited = [each for each in named if each in spoke]
    trail = Trail(history, "interviewed agent's name", unowned(spoke))
    yield from trail.at(_STATION, unowned(credited) if named else None, act, ordered=True)
