"""Performs the steps that look at what a page shows: failures, the model's text, answers."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Choice, FailurePage, Feed, PageText
from mirofish_contracts.core.outcomes import SUCCEEDED
from mirofish_contracts.core.script import ANSWER_WORD, ERROR_WORD, POST_FACT, REPORT_FACT
from mirofish_contracts.core.steps import Close, KillRunner, Report, Stop
from mirofish_contracts.core.steps.browser import Ask, FailingJob, OpenRun, Read, WatchFailure
from mirofish_contracts.drivers.browser.errors import FIX_THAT_FIRST, TooSlow, Trouble
from mirofish_contracts.drivers.browser.forms import locator, submit
from mirofish_contracts.drivers.browser.step_wrapper import (
    grace,
    hold_of,
    path_of,
    performs_on_page,
    replay_start,
)
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes

if TYPE_CHECKING:
    from mirofish_contracts.drivers.browser.tab import Tab

# How many letters of a reason must be there. Pages shorten long ones.
_OPENING = 20
_MOST_RETRIES = 5
_TURN = re.compile(r"post(\d+)by\d+x")
_WAYS_TO_ASK = {
    "report": (),
    "agent": ("agent-menu", "agent"),
    "survey": ("survey", "survey-agent"),
}


def gives_reason(text: str, reason: str) -> bool:
    """Whether the text holds the reason's opening, or the word planted in the provider's error."""
    opening = _letters(reason)[:_OPENING]
    return bool(opening) and (opening in _letters(text) or ERROR_WORD in text)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _heard(tab: "Tab", since: int = 0) -> str:
    """What the stack has told the page, without JSON's escapes."""
    text = json.dumps([each.body for each in tab.traffic[since:]])
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
    return re.sub(r"\\+[nrt]", " ", text)


@performs_on_page(OpenRun)
def _open_run(session: Session, tab: "Tab", _: OpenRun, act: Act) -> None:
    replay_start(session, tab)
    tab.open(path_of(session, "run"))


@performs_on_page(WatchFailure)
def _watch_failure(session: Session, tab: "Tab", step: WatchFailure, act: Act) -> None:
    failure = _FAILURE_OF[step.stage](session, tab)
    if failure is None:
        act.note(FailurePage(failed=False))
        return
    page = FailurePage(failed=True, reason=shorten(failure.reason, 300))

    def shown() -> bool:
        # The page's own view of the job may word the reason differently.
        views = [each for each in tab.traffic if session.history.state(each) == "failed"]
        text = tab.text()
        return any(gives_reason(text, each.reason) for each in (failure, *views))

    def waiting() -> bool:
        selector = locator(session, "waiting")
        return tab.shows(selector) if selector else bool(tab.probe("waiting"))

    def in_order() -> bool:
        # A reason in a passing notice counts.
        page.reason_shown, page.waiting = page.reason_shown or shown(), waiting()
        act.note(page)
        return not page.waiting and (page.reason_shown or not failure.reason)

    def told() -> bool:
        return gives_reason(_heard(tab), failure.reason)

    if tab.comes_true(lambda: in_order() or told(), session.timing.notice):
        # A page that sends its request again gets its time anew.
        for _ in range(_MOST_RETRIES):
            writes = len(tab.writes)
            if tab.comes_true(in_order, grace(session)) or writes == len(tab.writes):
                break


def _failed_upload(session: Session, tab: "Tab") -> Exchange | None:
    tab.open(path_of(session, "home"))
    document = session.scenario.documents[0]
    tab.attach(document.name, saved_bytes(document, session.marker))
    submit(session, tab, f"{session.scenario.request} ({session.marker})")
    tab.drain()
    answer = next((each for each in tab.writes if each.route == routes.UPLOAD), None)
    if not answer or not answer.status:
        raise Trouble(
            "the form on the home page did not upload the document",
            "Name its button in browser.locators.send",
        )
    if project_id := answer.data.get("project_id"):
        session.ids["project_id"] = str(project_id)
    return None if answer.accepted else answer


def _failed_build(session: Session, tab: "Tab") -> Exchange | None:
    with session.stack.lock("graphs"):
        begun = _begin(session, tab, path_of(session, "graph"), routes.BUILD, "project_id")
        view = _await_end(session, routes.PROJECT) if begun.accepted else begun
    if graph_id := view.data.get("graph_id"):
        session.ids["graph_id"] = str(graph_id)
    return _if_failed(session, view)


def _failed_prepare(session: Session, tab: "Tab") -> Exchange | None:
    if session.state(routes.PROJECT) not in SUCCEEDED:
        return None
    created = session.call(routes.CREATE, json={"project_id": session.ids["project_id"]})
    if created.refused:
        return None
    if not created.data.get("simulation_id"):
        cause = f"{routes.CREATE} gave no simulation_id: {shorten(created.reason, 300)}"
        raise Trouble(cause, FIX_THAT_FIRST)
    session.ids["simulation_id"] = str(created.data["simulation_id"])
    begun = _begin(session, tab, path_of(session, "setup"), routes.PREPARE, "simulation_id")
    return _if_failed(session, _await_end(session, routes.SIMULATION) if begun.accepted else begun)


def _failed_run(session: Session, tab: "Tab") -> Exchange | None:
    if any(kill.outcome != "done" for kill in session.history.acts_of(KillRunner)):
        raise Trouble(session.history.obstacle(), FIX_THAT_FIRST)
    status = session.read(routes.RUN_STATUS)
    return status if session.history.state(status) == "failed" else None


def _failed_report(session: Session, tab: "Tab") -> Exchange | None:
    path, report = path_of(session, "report"), session.history.acts_of(Report)[-1]
    if report.outcome == "timeout":
        raise TooSlow(report.detail, "Raise timing.job")
    views = [each for each in report.exchanges if session.history.state(each) == "failed"]
    if views:
        tab.open(path)
    elif report.outcome != "done":
        raise Trouble(f"the report's status could not be read: {report.detail}", FIX_THAT_FIRST)
    return max(views, key=lambda each: bool(each.reason), default=None)


def _begin(session: Session, tab: "Tab", path: str, route: str, id_name: str) -> Exchange:
    """Opens a page that starts its job by itself, or else starts the job for it."""
    tab.open(path)
    if tab.comes_true(lambda: any(e.route == route for e in tab.writes), session.timing.quiet):
        tab.drain()
        return next(each for each in tab.writes if each.route == route)
    begun = session.call(route, json={id_name: session.ids[id_name]})
    if not begun.accepted:
        cause = f"the page {path} does not begin its job, and {route} refuses it"
        raise Trouble(f"{cause}: {shorten(begun.reason)}", FIX_THAT_FIRST)
    tab.reopen()
    return begun


def _await_end(session: Session, route: str) -> Exchange:
    views: list[Exchange] = []

    def ended() -> bool:
        views.append(session.read(route))
        return session.history.state(views[-1]) in (*SUCCEEDED, "failed")

    if not session.until(ended, session.timing.job):
        raise TooSlow(f"the job had not ended after {session.timing.job:g} s", "Raise timing.job")
    return views[-1]


def _if_failed(session: Session, view: Exchange) -> Exchange | None:
    if view.status is None:
        raise TooSlow(f"{view.route} was not answered: {view.problem}")
    return view if not view.accepted or session.history.state(view) == "failed" else None


_FAILURE_OF: dict[FailingJob, Callable[[Session, "Tab"], Exchange | None]] = {
    "upload": _failed_upload,
    "build": _failed_build,
    "prepare": _failed_prepare,
    "run": _failed_run,
    "report": _failed_report,
}


@performs_on_page(Read)
def _read(session: Session, tab: "Tab", step: Read, act: Act) -> None:
    word = POST_FACT if step.passage == "feed" else REPORT_FACT
    if step.passage == "report":
        tab.open(path_of(session, "report"))
    else:
        # A stack may publish its posts only every few rounds.
        with hold_of(session).lifted():
            session.until(lambda: _turns(_heard(tab)) > 1, session.timing.notice)
    tab.until(
        lambda: word in _heard(tab),
        f"the page was not sent the model's text for the {step.passage}",
        "Check that it asks for that text, and gets it. If it is only slow, raise timing.request",
    )
    _look_for(session, tab, word, act)
    if step.passage == "feed":
        _follow_the_feed(session, tab, act)


def _turns(text: str) -> int:
    return len(set(_TURN.findall(text)))


def _follow_the_feed(session: Session, tab: "Tab", act: Act) -> None:
    if tab.comes_true(lambda: _turns(_heard(tab)) > 1, session.timing.notice):
        sent = _turns(_heard(tab))
        tab.comes_true(lambda: _turns(tab.text()) > 1, 2 * grace(session))
        act.note(Feed(sent=sent, turns_shown=_turns(tab.text())))


@performs_on_page(Ask)
def _ask(session: Session, tab: "Tab", step: Ask, act: Act) -> None:
    if step.whom != "report":
        if session.history.acts_of(Close) or session.history.acts_of(Stop):
            # This stack writes a report only once the agents are gone.
            act.note(PageText(offered=False))
            return
        # A run can be `completed` a moment before its runner listens.
        session.until(session.answers_interviews, session.timing.notice)
    tab.open(path_of(session, "interaction"))
    for name in _WAYS_TO_ASK[step.whom]:
        control = locator(session, name)
        if not tab.comes_true(partial(tab.shows, control), session.timing.quiet):
            if name in session.stack.settings.browser.locators:
                raise Trouble(
                    f"browser.locators.{name} matches nothing on the interaction page", "Correct it"
                )
            act.note(PageText(offered=False))
            return
        # The last agent, since a page that ignores the choice tends to take the first.
        named = [first_entity_number(each) for each in tab.labels(control)]
        last = max((index for index, each in enumerate(named) if each is not None), default=0)
        tab.click(control, last)
        act.note(Choice(resident=named[last] if named else None))
    earlier = len(tab.traffic)
    submit(session, tab, f"What will {session.marker} do?")

    def answered() -> bool:
        return ANSWER_WORD in _heard(tab, earlier)

    if not tab.comes_true(answered, grace(session)):
        tab.settle(grace(session))
    if not answered():
        raise Trouble(
            f"the stack gave the page no answer to show: {shorten(tab.writes[-1].reason)}",
            FIX_THAT_FIRST,
        )
    _look_for(session, tab, ANSWER_WORD, act)


def _look_for(session: Session, tab: "Tab", word: str, act: Act) -> None:
    shown = tab.comes_true(lambda: word in tab.text(), grace(session))
    words = [POST_FACT, REPORT_FACT, ANSWER_WORD]
    ran = tab.probe("markupRuns", [word, words])
    act.note(
        PageText(shown=shown, markup_ran=shorten(ran, 100) if ran else None, errors=tab.errors[:3])
    )
    tab.probe("bringIntoView", word)
