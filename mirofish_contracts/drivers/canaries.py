"""Performs the steps of a world that ask, add a neighbour, or shut the backend down."""

import contextlib
import json
from typing import Any

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.markers import entity_name
from mirofish_contracts.core.observations import Shutdown
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import MARKER, Script
from mirofish_contracts.core.steps import PREPARED, Build, Report, Upload
from mirofish_contracts.core.steps.canaries import (
    Converse,
    Neighbour,
    Question,
    Reset,
    ShutDownBackend,
)
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.llm.answers import extraction
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary


@performs(Neighbour)
def _neighbour(session: Session, step: Neighbour, act: Act) -> None:
    from mirofish_contracts.drivers.player import play  # It imports every performer.

    # Its prompts must not hold our marker, so the one that borrows a name stops at its graph.
    borrowed = json.dumps(extraction("", 3, MARKER)).replace(
        entity_name(0, MARKER), entity_name(0, session.marker)
    )
    namesake = Script(replies={"extraction": json.loads(borrowed)})
    scenarios = (
        Scenario(script=namesake, steps=(Upload(), Build())),
        Scenario(script=Script(agents=1), steps=(*PREPARED, Report())),
    )
    with contextlib.ExitStack() as brief_stay:
        for scenario in scenarios:
            playing = play(scenario, session.stack, session.provider, session.time_left)
            (session.deferred if step.stays else brief_stay).enter_context(playing)


def _next_question(session: Session) -> int:
    asked = canaries_in([each.sent for each in session.history.exchanges()], "question")
    return len(set(asked)) + 1


def _question(session: Session, number: int) -> str:
    return f"What will {session.marker} do, {canary('question', number)}?"


@performs(Question)
def _interview(session: Session, step: Question, act: Act) -> None:
    patience, first = session.timing.notice, _next_question(session)
    if not session.until(session.answers_interviews, session.timing.halt):
        act.outcome, act.detail = "skipped", "the run takes no interviews"
        return
    questions = [
        {"agent_id": agent, "prompt": _question(session, number)}
        for number, agent in enumerate(step.agents, start=first)
    ]
    request: dict[str, Any] = session.simulation | {"timeout": int(patience) or 1}
    request |= {"platform": step.platform} if step.platform else {}
    if not questions:
        route, request = routes.INTERVIEW_ALL, request | {"prompt": _question(session, first)}
    elif len(questions) == 1:
        route, request = routes.INTERVIEW, request | questions[0]
    else:
        route, request = routes.INTERVIEW_SOME, request | {"interviews": questions}
    settle(act, session.call(route, json=request, seconds=patience + session.timing.request))


@performs(Converse)
def _converse(session: Session, step: Converse, act: Act) -> None:
    earlier: list[dict[str, str]] = []
    for _ in range(step.turns):
        message = _question(session, _next_question(session))
        request = session.simulation | {"message": message, "chat_history": list(earlier)}
        with session.stack.lock("reports"):
            answer = session.call(routes.CHAT, json=request)
        if not settle(act, answer):
            return
        reply = f"Most object, {' '.join(canaries_in(answer.body, 'answer')[-1:])}."
        earlier += [{"role": "user", "content": message}, {"role": "assistant", "content": reply}]


@performs(Reset)
def _reset(session: Session, _: Reset, act: Act) -> None:
    with session.stack.lock("graphs"):
        if settle(act, session.call(routes.RESET_PROJECT)):
            session.read(routes.PROJECT)


@performs(ShutDownBackend)
def _shut_down(session: Session, _: ShutDownBackend, act: Act) -> None:
    exited = session.stack.shut_down()
    calls = len(session.calls("agent"))
    session.until(lambda: not session.runners(), session.timing.halt)
    later = len(session.calls("agent")) - calls
    act.note(Shutdown(exited=exited, runners_left=session.runners() or 0, calls_after=later))
    if session.scenario.steps[-1] is not act.step:
        session.stack.restart()
