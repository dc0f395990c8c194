"""Performs the steps that ask questions: interviews with agents, and chats about the report."""

from typing import Any

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.steps import Chat, Interview
from mirofish_contracts.core.steps.canaries import Converse, Question
from mirofish_contracts.drivers.errors import StepSkipped, require
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary


def _send_interview(session: Session, route: str, **fields: Any) -> None:
    # With no runner there is nobody to wait for, so a stack that does wait is given less time.
    seconds = session.timing.halt if session.runners() == 0 else session.timing.notice
    body = session.simulation | fields | {"timeout": int(seconds) or 1}
    require(session.call(route, json=body, seconds=seconds + session.timing.request))


def _send_chat(session: Session, message: str, earlier: list[dict[str, str]]) -> Exchange:
    body = session.simulation | {"message": message, "chat_history": list(earlier)}
    with session.lock("reports", reads=True):
        require(answer := session.call(routes.CHAT, json=body))
    return answer


def _new_question(session: Session, offset: int = 0) -> str:
    """Returns a question whose canary has not been sent yet. Each `offset` gives another."""
    asked = set(canaries_in([each.sent for each in session.history.exchanges()], "question"))
    return f"What will {session.marker} do, {canary('question', len(asked) + 1 + offset)}?"


@performs(Interview)
def _interview(session: Session, _: Interview, act: Act) -> None:
    # The status can say `completed` a moment before the runner listens.
    if session.state() == "completed" and session.runners() != 0:
        session.until(session.answers_interviews, session.timing.quiet)
    _send_interview(session, routes.INTERVIEW, agent_id=0, prompt=f"Why stay in {session.marker}?")


@performs(Question)
def _question(session: Session, step: Question, _: Act) -> None:
    if not session.until(session.answers_interviews, session.timing.halt):
        raise StepSkipped("the run takes no interviews")
    platform = {"platform": step.platform} if step.platform else {}
    questions = [
        {"agent_id": agent, "prompt": _new_question(session, offset)}
        for offset, agent in enumerate(step.agents)
    ]
    if not questions:
        _send_interview(session, routes.INTERVIEW_ALL, **platform, prompt=_new_question(session))
    elif len(questions) == 1:
        _send_interview(session, routes.INTERVIEW, **platform, **questions[0])
    else:
        questions[0] |= {"platform": step.first_on} if step.first_on else {}
        _send_interview(session, routes.INTERVIEW_SOME, **platform, interviews=questions)


@performs(Chat)
def _chat(session: Session, _: Chat, act: Act) -> None:
    _send_chat(session, f"What will {session.marker} do?", [])


@performs(Converse)
def _converse(session: Session, step: Converse, act: Act) -> None:
    earlier: list[dict[str, str]] = []
    for _ in range(step.turns):
        message = _new_question(session)
        answer = _send_chat(session, message, earlier)
        reply = f"Most object, {' '.join(canaries_in(answer.body, 'answer')[-1:])}."
        earlier += [{"role": "user", "content": message}, {"role": "assistant", "content": reply}]
