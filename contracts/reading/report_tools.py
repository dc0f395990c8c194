"""What the report's model asks of its tools, and what they give back."""

import itertools
import re
from collections.abc import Iterator

from contracts.reading.trail import Trail, unowned
from contracts.reading.world import done, owner_of, resident, residents_by_id
from mirofish_contracts.model import routes, world
from mirofish_contracts.model.history import Act, Call, History
from mirofish_contracts.model.judging import Finding
from mirofish_contracts.model.steps import Build
from mirofish_contracts.model.world import words_in

_STATION = "the section prompts"


def tool_results(history: History, act: Act, calls: list[Call]) -> Iterator[Finding]:
    build = done(history, Build)
    has_facts = build and words_in(build.data(routes.GRAPH), "fact")
    for call, following in itertools.pairwise(calls):
        tool = re.search(r'<tool_call>\s*{"name": "(\w+)"', call.reply)
        if not (tool and following.prompt.startswith(call.prompt)):
            continue
        result = following.prompt[len(call.prompt) :]
        if tool[1] == world.INTERVIEW_TOOL:
            meanwhile = [each for each in history.calls if call.at < each.at < following.at]
            yield from _interviews(history, act, meanwhile, result)
        elif has_facts:
            found = unowned("a fact of the graph" for _ in words_in(result, "fact"))
            trail = Trail(history, f"result of {tool[1]}", unowned(["a fact of the graph"]))
            yield from trail.at(_STATION, found, act)


def _interviews(history: History, act: Act, calls: list[Call], result: str) -> Iterator[Finding]:
    # There are none once the run is closed.
    if not (held := [call for call in calls if call.stage == "interview"]):
        return
    if any(call.stage == "agent-selection" for call in calls):
        by_id = residents_by_id(history)
        chosen = unowned(by_id[key] for key in map(str, world.CONSULTED) if key in by_id)
        asked = unowned(map(owner_of, held))
        yield from Trail(history, "chosen agent", chosen).at("the interview prompt", asked, act)
    questions = words_in([call.reply for call in calls if call.stage == "questions"])
    heard = unowned(each for call in held for each in call.words)
    yield from Trail(history, "report's question", unowned(questions)).at(
        "the interview prompt", heard, act
    )

    speakers = {each: owner_of(call) for call in held for each in words_in(call.reply, "voice")}
    trail = Trail(history, "interview answer", unowned(speakers))
    yield from trail.at(_STATION, unowned(words_in(result)), act)
    # A name may stand before its answer or after it, so they are paired by their order.
    spoke = list(dict.fromkeys(speakers[e] for e in words_in(result) if e in speakers))
    named = list(dict.fromkeys(filter(None, map(resident, result.split()))))
    credited = [each for each in named if each in spoke]
    trail = Trail(history, "interviewed agent's name", unowned(spoke))
    yield from trail.at(_STATION, unowned(credited) if named else None, act, ordered=True)
