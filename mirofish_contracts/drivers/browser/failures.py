"""Performs `WatchFailure`: has a phase fail while its page is open, and notes what it shows."""

import re

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import FailurePage
from mirofish_contracts.core.outcomes import SUCCEEDED
from mirofish_contracts.core.script import ERROR_WORD
from mirofish_contracts.core.steps import KillRunner, Report
from mirofish_contracts.core.steps.browser import PageName, WatchFailure
from mirofish_contracts.drivers.browser.chromium import IF_BUSY
from mirofish_contracts.drivers.browser.failed_writes import count_repeats
from mirofish_contracts.drivers.browser.page import FIX_THAT_FIRST, Page, blocked, performs_on_page
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.drivers.errors import StepFailed, StepTimedOut
from mirofish_contracts.drivers.jobs import BUILD, FINISHED, PREPARE, Job
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes

# Pages shorten a long reason, so only this many of its letters must show.
_LETTERS_TO_SHOW = 20
_MAX_PAGE_RETRIES = 5
_STARTED_BY_PAGE = {"upload": routes.UPLOAD, "build": routes.BUILD, "prepare": routes.PREPARE}


def gives_reason(text: str, reason: str) -> bool:
    """Whether the text holds the reason's first letters, or the canary in the provider's error."""
    shown, wanted = (re.sub(r"[\W_]", "", each).casefold() for each in (text, reason))
    return bool(wanted) and (wanted[:_LETTERS_TO_SHOW] in shown or ERROR_WORD in text)


@performs_on_page(WatchFailure)
def _watch_failure(session: Session, page: Page, step: WatchFailure, act: Act) -> None:
    if not (failure := _FAILED_ANSWER[step.phase](session, page)):
        return act.note(FailurePage(failed=False))
    seen = FailurePage(failed=True, reason=shorten(failure.reason, 300))
    spinner = page.locators.get("waiting")

    def is_shown() -> bool:
        # The page's own view of the job may word the reason differently.
        views = [each for each in page.traffic if session.history.state(each) == "failed"]
        text = page.text()
        # A notice that has gone again still counts.
        seen.reason_shown |= any(gives_reason(text, each.reason) for each in (failure, *views))
        seen.waiting = page.shows(spinner) if spinner else bool(page.probe("waiting"))
        act.note(seen)
        return not seen.waiting and (seen.reason_shown or not failure.reason)

    def is_shown_or_sent() -> bool:
        return is_shown() or gives_reason(page.received(), failure.reason)

    if page.until(is_shown_or_sent, session.timing.notice):
        # A page that sends its request again gets its time again.
        for _ in range(_MAX_PAGE_RETRIES):
            writes = len(page.writes())
            if page.until(is_shown, page.grace) or writes == len(page.writes()):
                break
    if route := _STARTED_BY_PAGE.get(step.phase):
        act.screenshot = page.screenshot()
        act.note(count_repeats(page, route))


def _failed_upload(session: Session, page: Page) -> Exchange | None:
    page.open(page.path_of("home"))
    document = session.scenario.documents[0]
    page.attach(document.name, saved_bytes(document, session.marker))
    page.submit(f"{session.scenario.request} ({session.marker})")
    page.await_answers()
    if not (answer := next(iter(page.writes(routes.UPLOAD)), None)) or not answer.status:
        remedy = "Name its button in browser.locators.send"
        raise StepFailed("the form on the home page did not upload the document", remedy)
    session.keep_id("project_id", answer.data)
    return None if answer.accepted else answer


def _failed_build(session: Session, page: Page) -> Exchange | None:
    with session.lock("graphs"):
        return _failed_job(session, page, "graph", BUILD)


def _failed_prepare(session: Session, page: Page) -> Exchange | None:
    if session.state(routes.PROJECT) not in SUCCEEDED:
        return None
    created = session.call(routes.CREATE, json={"project_id": session.ids["project_id"]})
    if created.refused:
        return None
    if not session.keep_id("simulation_id", created.data):
        cause = f"{routes.CREATE} gave no simulation_id: {shorten(created.reason, 300)}"
        raise StepFailed(cause, FIX_THAT_FIRST)
    return _failed_job(session, page, "setup", PREPARE)


def _failed_job(session: Session, page: Page, name: PageName, job: Job) -> Exchange | None:
    """Opens the job's page, starts the job if the page does not, and waits for its end."""
    page.open(page.path_of(name))
    if page.until(lambda: page.writes(job.route), session.timing.quiet):
        page.await_answers()
        answer = page.writes(job.route)[0]
    elif (answer := job.start(session)).accepted:
        page.open()
    else:
        cause = f"the {name} page does not start its job, and {job.route} refuses it"
        raise StepFailed(f"{cause}: {shorten(answer.reason)}", FIX_THAT_FIRST)

    def has_ended() -> bool:
        nonlocal answer
        return session.history.state(answer := session.read(job.view)) in FINISHED

    if answer.accepted and not session.until(has_ended, seconds := session.timing.job):
        raise StepTimedOut(f"the job had not ended after {seconds:g} s", "Raise timing.job")
    if job is BUILD:
        session.keep_id("graph_id", answer.data)
    if answer.status is None:
        raise StepTimedOut(f"{answer.route} was not answered: {answer.problem}", IF_BUSY)
    return answer if not answer.accepted or session.history.state(answer) == "failed" else None


def _failed_run(session: Session, page: Page) -> Exchange | None:
    if any(kill.outcome != "done" for kill in session.history.acts_of(KillRunner)):
        raise blocked(session, "the runner was not killed")
    status = session.read(routes.RUN_STATUS)
    return status if session.history.state(status) == "failed" else None


def _failed_report(session: Session, page: Page) -> Exchange | None:
    path, report = page.path_of("report"), session.history.acts_of(Report)[-1]
    if report.outcome == "timeout":
        raise StepTimedOut(report.detail, "Raise timing.job")
    if views := [each for each in report.exchanges if session.history.state(each) == "failed"]:
        page.open(path)
    elif report.outcome != "done":
        raise StepFailed(f"the report's status could not be read: {report.detail}", FIX_THAT_FIRST)
    return max(views, key=lambda each: bool(each.reason), default=None)


# Each returns the answer in which the backend reports the phase's failure, if it does.
_FAILED_ANSWER = {
    "upload": _failed_upload,
    "build": _failed_build,
    "prepare": _failed_prepare,
    "run": _failed_run,
    "report": _failed_report,
}
