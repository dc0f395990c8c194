"""Performs the steps that look for the model's text on a page: posts, the report and answers."""

import re
from functools import partial

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Choice, Feed, PageText, PageWords
from mirofish_contracts.core.script import ANSWER_WORD, POST_FACT, REPORT_FACT
from mirofish_contracts.core.steps import Close, Stop
from mirofish_contracts.core.steps.browser import Ask, Read
from mirofish_contracts.core.steps.canaries import ReadReportPage
from mirofish_contracts.drivers.browser.page import FIX_THAT_FIRST, Page, performs_on_page
from mirofish_contracts.drivers.errors import StepFailed
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in

# The locators to click, in order, before a question can be typed.
_CLICKS_TO_ASK = {"agent": ("agent-menu", "agent"), "survey": ("survey", "survey-agent")}


@performs_on_page(Read)
def _read(session: Session, page: Page, step: Read, act: Act) -> None:
    def was_sent_two_turns() -> bool:
        return _count_turns(page.received()) > 1

    if step.passage == "report":
        page.open(page.path_of("report"))
    else:
        with page.pause.lifted():  # A stack may publish its posts only every few rounds.
            session.until(was_sent_two_turns, session.timing.notice)
    word = POST_FACT if step.passage == "feed" else REPORT_FACT
    page.expect(
        lambda: word in page.received(),
        f"the page was not sent the model's text for the {step.passage}",
        "Check that it asks for that text, and gets it. If it is only slow, raise timing.request",
    )
    _look_for(page, word, act)
    if step.passage == "feed" and page.until(was_sent_two_turns, session.timing.notice):
        sent = _count_turns(page.received())
        page.until(lambda: _count_turns(page.text()) > 1, 2 * page.grace)
        act.note(Feed(sent=sent, turns_shown=_count_turns(page.text())))


def _count_turns(text: str) -> int:
    """Returns from how many turns the text holds posts."""
    return len(set(re.findall(r"post(\d+)by\d+x", text)))


@performs_on_page(ReadReportPage)
def _read_report_page(session: Session, page: Page, _: ReadReportPage, act: Act) -> None:
    stored = set(canaries_in(session.read(routes.REPORT).data.get("markdown_content")))
    page.open(page.path_of("report"))
    failure = "the report page did not get ready"
    page.expect(lambda: not page.probe("waiting") or canaries_in(page.text()), failure)
    page.until(lambda: stored <= set(canaries_in(page.text())), 2 * page.grace)
    act.note(PageWords(words=canaries_in(page.text())))


@performs_on_page(Ask)
def _ask(session: Session, page: Page, step: Ask, act: Act) -> None:
    if (earlier := put_question(session, page, step.whom, act)) is None:
        return act.note(PageText(offered=False))
    if not page.until(lambda: ANSWER_WORD in page.received(earlier), page.grace):
        page.await_idle(page.grace)
    if ANSWER_WORD not in page.received(earlier):
        reason = shorten(page.writes()[-1].reason)
        raise StepFailed(f"the stack gave the page no answer to show: {reason}", FIX_THAT_FIRST)
    _look_for(page, ANSWER_WORD, act)


def put_question(session: Session, page: Page, whom: str, act: Act) -> int | None:
    """Sends a question, if the page offers that. Returns how many requests came before it."""
    if whom != "report":
        if session.history.act(Close) or session.history.act(Stop):
            # This stack writes a report only once the agents are gone.
            return None
        # A run can be `completed` a moment before its runner listens.
        session.until(session.answers_interviews, session.timing.notice)
    page.open(page.path_of("interaction"))
    for name in _CLICKS_TO_ASK.get(whom, ()):
        if not page.until(partial(page.shows, page.locators[name]), session.timing.quiet):
            if name in session.stack.settings.browser.locators:
                cause = f"browser.locators.{name} matches nothing on the interaction page"
                raise StepFailed(cause, "Correct it")
            return None
        controls = page.find(page.locators[name])
        agents = [first_entity_number(each) for each in page.run(controls.all_inner_texts())]
        # The last agent is chosen, because a page that ignores the choice tends to take the first.
        last = max((index for index, each in enumerate(agents) if each is not None), default=0)
        page.run(controls.nth(last).click())
        act.note(Choice(resident=agents[last] if agents else None))
    earlier = len(page.traffic)
    page.submit(f"What will {session.marker} do?")
    return earlier


def _look_for(page: Page, word: str, act: Act) -> None:
    """Notes whether the page shows the word, and whether the markup beside it runs."""
    shown = page.until(lambda: word in page.text(), page.grace)
    tag = page.probe("markupRuns", [word, [POST_FACT, REPORT_FACT, ANSWER_WORD]])
    act.note(PageText(shown=shown, markup_ran=tag and shorten(tag, 100), errors=page.errors[:3]))
    page.probe("scrollTo", word)
