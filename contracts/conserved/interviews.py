"""Questions reach their agents, and the answers come back under the right names."""

import math
import re
from collections.abc import Iterator
from typing import Any

from contracts.support.canaries import (
    Run,
    calls_during,
    entities_by_id,
    listed,
    number_of,
    owner_of,
    runs_of,
    unreached,
)
from contracts.support.flow_checker import CAUSES, Destination, Items, Scope, unowned
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Finding, Help, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.steps import (
    Start,
)
from mirofish_contracts.core.steps.canaries import Question
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary, parts_of
from mirofish_contracts.pipeline.flows import PRIVATE


@contract(
    "conserved.interviews",
    "Each question reaches the agent that was asked, and its answer comes back under its name.",
    boundary="user -> runner",
    behind="run",
    causes=CAUSES,
    must_reach=("answer at the reply",),
    help=Help(
        tries="It asks one agent, several and all, each with a question of its own.",
        why="The user reads one agent's answer as another's.",
        fix="Return the answer of the agent that was asked, to that question.",
        steps=("question",),
    ),
)
@reads_whole_texts()
def interviews(history: History) -> Iterator[Finding]:
    runs = runs_of(history)
    acts = [act for act in history.acts_of(Question) if act.outcome == "done"]
    if not (runs and acts):
        yield from unreached(history, Question)
        return
    for run in runs:
        later = (each.began for each in history.acts_of(Start) if each.began > run.end.began)
        until = next(later, math.inf)
        if own := [act for act in acts if run.end.began < act.began < until]:
            yield from _interviews_of(history, run, own)


def _interviews_of(history: History, run: Run, acts: list[Act]) -> Iterator[Finding]:
    by_id, all_answers = entities_by_id(history), []
    for act in acts:
        assert isinstance(act.step, Question)
        calls, exchange = calls_during(history, act, "interview"), act.exchanges[-1]
        scope = Scope(history, act, calls, run.where)
        owners = [by_id.get(str(each)) for each in act.step.agents or by_id]
        questions = canaries_in(exchange.sent, "question") * (1 if act.step.agents else len(owners))
        asked: Items = [each for each in zip(owners, questions, strict=True) if each[0]]
        last: Items = [
            (owner_of(c), q) for c in calls for q in canaries_in(c.words, "question")[-1:]
        ]
        heard = [each for each in dict.fromkeys(asked) if each in last]
        answers = [(o, canary("answer", number_of(o), *parts_of(q)[1])) for o, q in heard]
        given = _answers_in(exchange.data, by_id)
        yield from scope.check(
            "interview",
            asked=asked,
            answers=answers,
            platform_answers=unowned(call.reply for call in calls if set(answers) & set(given)),
            last_questions=Destination("the interview prompt", last),
            reply_by_agent=Destination("the reply", given),
            reply=Destination("the reply", unowned([exchange.data])),
        )
        all_answers += answers
        platforms = [act.step.platform] if act.step.platform else run.platforms
        sent = [(owner, platform) for owner, _ in heard for platform in platforms]
        used = [
            (owner_of(c), p) for c in calls for p in run.platforms if p in c.description.lower()
        ]
        prompts = Destination("the interview prompt", used or None)
        yield from scope.compare("interview's platform", sent, prompts)
    kept = listed(run.views, routes.INTERVIEWS, "history")
    if kept is not None and run.views.began > acts[-1].began:
        past = Destination("the interview history", _answers_in(kept, by_id), run.views)
        yield from scope.compare("answer", all_answers, past, PRIVATE)


def _answers_in(content: Any, by_id: dict[str, str | None], owner: str | None = None) -> Items:
    """Each answer, under the nearest `agent_id`, or a key that ends in one, such as `reddit_3`."""
    if isinstance(content, list):
        return [found for each in content for found in _answers_in(each, by_id, owner)]
    if not isinstance(content, dict):
        return [(owner, each) for each in canaries_in(content, "answer")]
    owner = by_id.get(str(content["agent_id"])) if "agent_id" in content else owner
    found = []
    for key, value in content.items():
        keyed = re.fullmatch(r"[a-z]+_(\d+)", key)
        found += _answers_in(value, by_id, by_id.get(keyed[1]) if keyed else owner)
        if keyed and isinstance(value, dict):
            found += [(by_id.get(keyed[1]), each) for each in canaries_in(value, "answer")]
    return found
