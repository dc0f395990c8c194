"""Scenarios for the browser: which phase fails, and what the model writes."""

from typing import Any, get_args

from hypothesis import strategies as st

from mirofish_contracts.core import steps
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, PersistentError, Script
from mirofish_contracts.core.steps import PREPARED, Report, Start, Step, Upload, browser
from mirofish_contracts.core.steps.browser import (
    MARKUP_CALL,
    Ask,
    FailWrite,
    OpenBrowser,
    Read,
    Visit,
)
from mirofish_contracts.core.steps.canaries import ReadReportPage, StartCapped
from strategies.conserved import with_canaries

# No quotes, `_` or `*`, which JSON and Markdown would alter. Nothing here is fetched.
_SCRIPTED_TAGS = (
    f"<img src=data:, onerror={MARKUP_CALL}>",
    f"<details open ontoggle={MARKUP_CALL}></details>",
    f"<b onmouseover={MARKUP_CALL}>ferry</b>",
    f"<IMG SRC=data:, OnError={MARKUP_CALL}>",
    f"<svg/onload={MARKUP_CALL}></svg>",
    f"<video src=data:, onerror={MARKUP_CALL}></video>",
)
# A renderer may escape plain paragraphs, and forget another kind of Markdown.
_CONTEXTS = (
    *("{}", "渡轮 {} паром", "**{}**", "`{}`"),
    *("\n\n- {}", "\n\n> {}", "\n\n### {}", "\n\n```html\n{}\n```"),
)
PLAIN_MARKUP = _SCRIPTED_TAGS[0]
_EVERY_MARKUP = " ".join([*_SCRIPTED_TAGS, *(each.format(PLAIN_MARKUP) for each in _CONTEXTS)])

PHASES: tuple[browser.FailingJob, ...] = get_args(browser.FailingJob)
_READY: tuple[Step, ...] = (OpenBrowser(), *PREPARED)
_REPORTED: tuple[Step, ...] = (*_READY, Report())
# Seconds for each agent call. A run then lasts minutes, and is never quiet for long.
_SLOW_PACE = 1.0


def _slow_run(days: int, **fields: Any) -> Script:
    times: Any = {"total_simulation_hours": days * 24, "minutes_per_round": 60}
    return Script(agents=1, pace=_SLOW_PACE, replies={"time-config": times}, **fields)


def failure(phase: browser.FailingJob, error: PersistentError = "401") -> Scenario:
    """Returns a scenario in which the phase fails while its page is open."""

    def failing(stage: str) -> Script:
        return Script(faults=(Fault(kind=error, stage=stage),))

    killed = (*_READY, Start(), browser.OpenRun(), steps.KillRunner())
    # A stack may notice in either phase that there is nobody to simulate.
    built_empty = (OpenBrowser(), Upload(), browser.WatchFailure(phase="build"))
    script, before = {
        "upload": (failing("ontology"), (OpenBrowser(),)),
        "build": (failing("extraction"), (OpenBrowser(), Upload())),
        "prepare": (Script(agents=0), built_empty),
        "run": (Script(agents=1, pace=_SLOW_PACE), killed),
        "report": (failing("section"), _REPORTED),
    }[phase]
    return Scenario(script=script, steps=(*before, browser.WatchFailure(phase=phase)))


def failures(phase: browser.FailingJob) -> st.SearchStrategy[Scenario]:
    """The phase fails with an error that ends a job on every stack, also on one that uses Zep."""
    errors: tuple[PersistentError, ...] = ("401", "403-spent")
    return st.builds(failure, st.just(phase), st.sampled_from(errors))


def failed_writes() -> st.SearchStrategy[Scenario]:
    """The report fails, and on the way to it so does each write that needs no finished run."""
    writes_before: dict[type[Step], tuple[browser.Write, ...]] = {
        steps.Build: ("build",),
        steps.Prepare: ("create", "prepare"),
        Report: ("start",),
    }

    def with_failed_writes(scenario: Scenario) -> Scenario:
        actions: list[Step] = []
        for step in scenario.steps:
            actions += [
                *(FailWrite(write=each) for each in writes_before.get(type(step), ())),
                step,
            ]
        return scenario.model_copy(update={"steps": tuple(actions)})

    return failures("report").map(with_failed_writes)


def rarer_failures() -> st.SearchStrategy[Scenario]:
    errors: tuple[PersistentError, ...] = ("400-context", "400-moderation")
    return st.builds(failure, st.sampled_from(PHASES), st.sampled_from(errors))


def markup_texts() -> st.SearchStrategy[str]:
    """Model text with a harmless scripted tag. Shrinks to `PLAIN_MARKUP`."""
    return st.builds(str.format, st.sampled_from(_CONTEXTS), st.sampled_from(_SCRIPTED_TAGS))


def every_markup() -> st.SearchStrategy[str]:
    """Model text with each tag and each context once, and one drawn pair of them."""
    return markup_texts().map(lambda drawn: f"{_EVERY_MARKUP} {drawn}")


def live_run(prose: str) -> Scenario:
    """Reads the feed of a run that would go on for minutes, then looks for a way to stop it."""
    opened = (*_READY, Start(), browser.OpenRun(), steps.AwaitAgents())
    script = _slow_run(7, prose=prose)
    return Scenario(script=script, steps=(*opened, Read(passage="feed"), browser.FindStop()))


def finished_run(prose: str) -> Scenario:
    """Fails the later writes, reads the report, asks in every way, and revisits the pages."""
    actions = (
        # The runner loads while the frontend is built.
        *(*PREPARED, Start(max_rounds=1), OpenBrowser(), steps.AwaitEnd()),
        *(
            FailWrite(write="report"),
            Report(),
            FailWrite(write="chat"),
            FailWrite(write="interview"),
        ),
        *(Read(passage="report"), Ask(whom="report"), Ask(whom="agent"), Ask(whom="survey")),
        *(Visit(page="interaction"), Visit(page="report"), Visit(page="graph"), Visit(page="run")),
    )
    return Scenario(script=Script(prose=prose), steps=actions)


def report_only(prose: str) -> Scenario:
    """Reads the report and asks about it, which needs no runner."""
    actions = (*_REPORTED, Read(passage="report"), Ask(whom="report"))
    return Scenario(script=Script(prose=prose), steps=actions)


def long_run(days: int) -> Scenario:
    """The model plans as many days as the request names, and the user presses start."""
    horizon = f"over the next {days} days"
    request, actions = f"Predict how the town reacts {horizon}.", (*_READY, browser.FindStart())
    return Scenario(request=request, horizon=horizon, script=_slow_run(days), steps=actions)


def long_runs() -> st.SearchStrategy[Scenario]:
    """Runs of about a quarter of a year."""
    return st.integers(84, 98).map(long_run)


def visits(page: browser.PageName) -> st.SearchStrategy[Scenario]:
    """Opens the page while a run is live."""
    actions = (*_READY, Start(), Visit(page=page))
    return st.integers(4, 7).map(lambda days: Scenario(script=_slow_run(days), steps=actions))


def capped_starts() -> st.SearchStrategy[Scenario]:
    """Reads a report full of canaries on its page, and starts a capped run on the set-up page."""

    def scenario(sections: int) -> Scenario:
        actions = (*_REPORTED, ReadReportPage(), StartCapped())
        planted = with_canaries((1, 0), *actions, lengths=(4,), sections=sections, clock={})
        return planted.model_copy(update={"cold": True})

    return st.integers(2, 4).map(scenario)
