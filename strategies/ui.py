"""Scenarios for the browser: which stage fails, and what the model writes."""

from typing import get_args

from hypothesis import strategies as st
from pydantic import JsonValue

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, PersistentError, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    AwaitAgents,
    AwaitEnd,
    KillRunner,
    Report,
    Start,
    Step,
    Upload,
)
from mirofish_contracts.core.steps.browser import (
    MARKUP_CALL,
    Ask,
    FailingJob,
    FindStart,
    FindStop,
    OpenBrowser,
    OpenRun,
    PageName,
    Read,
    Visit,
    WatchFailure,
)
from mirofish_contracts.core.steps.canaries import ReadReportPage, StartCapped
from strategies.conserved import world

# No quotes, `_` or `*`: JSON and Markdown would alter them on the way. Nothing here is fetched.
_SCRIPTED_TAGS = (
    f"<img src=data:, onerror={MARKUP_CALL}>",
    f"<details open ontoggle={MARKUP_CALL}></details>",
    f"<b onmouseover={MARKUP_CALL}>ferry</b>",
    f"<IMG SRC=data:, OnError={MARKUP_CALL}>",
    f"<svg/onload={MARKUP_CALL}></svg>",
    f"<video src=data:, onerror={MARKUP_CALL}></video>",
)
# A renderer may escape plain paragraphs and forget one of its other branches.
_SURROUNDINGS = (
    "{}",
    "渡轮 {} паром",
    "**{}**",
    "`{}`",
    "\n\n- {}",
    "\n\n> {}",
    "\n\n### {}",
    "\n\n```html\n{}\n```",
)
PLAIN_MARKUP = _SCRIPTED_TAGS[0]
EVERY_MARKUP = " ".join([*_SCRIPTED_TAGS, *(each.format(PLAIN_MARKUP) for each in _SURROUNDINGS)])

FAILING_STAGES: tuple[FailingJob, ...] = get_args(FailingJob)

_READY: tuple[Step, ...] = (OpenBrowser(), *PREPARED)
_REPORTED: tuple[Step, ...] = (*_READY, Report())
# Seconds for each agent call: a run then lasts minutes, and is never quiet for long.
_SLOW_PACE = 1.0


def _lasting(days: int) -> dict[str, dict[str, JsonValue]]:
    return {"time-config": {"total_simulation_hours": days * 24, "minutes_per_round": 60}}


def failure(stage: FailingJob, error: PersistentError = "401") -> Scenario:
    """A scenario in which that stage fails, on a stack that admits failures."""
    script, watch = Script(), WatchFailure(stage=stage)
    steps: tuple[Step, ...]
    match stage:
        case "upload":
            script = Script(faults=(Fault(kind=error, stage="ontology"),))
            steps = (OpenBrowser(), watch)
        case "build":
            script = Script(faults=(Fault(kind=error, stage="extraction"),))
            steps = (OpenBrowser(), Upload(), watch)
        case "prepare":
            # A stack may notice at either stage that there is nobody to simulate.
            script = Script(agents=0)
            steps = (OpenBrowser(), Upload(), WatchFailure(stage="build"), watch)
        case "run":
            script = Script(agents=1, pace=_SLOW_PACE)
            steps = (*_READY, Start(), OpenRun(), KillRunner(), watch)
        case "report":
            script = Script(faults=(Fault(kind=error, stage="section"),))
            steps = (*_REPORTED, watch)
    return Scenario(script=script, steps=steps)


def failures(stage: FailingJob) -> st.SearchStrategy[Scenario]:
    # Errors that every stack takes for the end of the job, also one whose graph is Zep's.
    errors: tuple[PersistentError, ...] = ("401", "403-spent")
    return st.builds(failure, st.just(stage), st.sampled_from(errors))


def markup_texts() -> st.SearchStrategy[str]:
    """Model text with a harmless scripted tag. Shrinks to `PLAIN_MARKUP`."""
    return st.builds(str.format, st.sampled_from(_SURROUNDINGS), st.sampled_from(_SCRIPTED_TAGS))


def live_run(prose: str) -> Scenario:
    """Reads the feed of a run that would go on for minutes, then looks for a way to stop it."""
    steps = (*_READY, Start(), OpenRun(), AwaitAgents(), Read(passage="feed"), FindStop())
    return Scenario(
        script=Script(agents=1, prose=prose, pace=_SLOW_PACE, replies=_lasting(7)), steps=steps
    )


def finished_run(prose: str) -> Scenario:
    """Reads the report, asks in every way, and goes back through the pages."""
    steps = (
        # The runner loads while the frontend is built.
        *(*PREPARED, Start(max_rounds=1), OpenBrowser(), AwaitEnd(), Report()),
        *(Read(passage="report"), Ask(whom="report"), Ask(whom="agent"), Ask(whom="survey")),
        *(Visit(page="interaction"), Visit(page="report"), Visit(page="graph"), Visit(page="run")),
    )
    return Scenario(script=Script(prose=prose), steps=steps)


def report_only(prose: str) -> Scenario:
    """The passages that need no runner."""
    steps = (*_REPORTED, Read(passage="report"), Ask(whom="report"))
    return Scenario(script=Script(prose=prose), steps=steps)


def every_markup() -> st.SearchStrategy[str]:
    """Each tag and each surrounding once, and one more pair of them."""
    return markup_texts().map(f"{EVERY_MARKUP} ".__add__)


def long_run(days: int) -> Scenario:
    """The model reads the horizon as real ones do, and the user presses start."""
    horizon = f"over the next {days} days"
    return Scenario(
        request=f"Predict how the town reacts {horizon}.",
        horizon=horizon,
        script=Script(agents=1, pace=_SLOW_PACE, replies=_lasting(days)),
        steps=(*_READY, FindStart()),
    )


def visit(page: PageName, days: int = 7) -> Scenario:
    """Opens a page while a run is live."""
    script = Script(agents=1, pace=_SLOW_PACE, replies=_lasting(days))
    return Scenario(script=script, steps=(*_READY, Start(), Visit(page=page)))


def long_runs() -> st.SearchStrategy[Scenario]:
    """About a quarter of a year, as in the audit."""
    return st.integers(84, 98).map(long_run)


def visits(page: PageName) -> st.SearchStrategy[Scenario]:
    return st.builds(visit, st.just(page), st.integers(4, 7))


def rarer_failures() -> st.SearchStrategy[Scenario]:
    errors: tuple[PersistentError, ...] = ("400-context", "400-moderation")
    return st.builds(failure, st.sampled_from(FAILING_STAGES), st.sampled_from(errors))


def matched_pages() -> st.SearchStrategy[Scenario]:
    """Starts a capped run from its page, in a world whose report was read there."""

    def matched(sections: int) -> Scenario:
        steps = (*_REPORTED, ReadReportPage(), StartCapped())
        scenario = world((1, 0), *steps, lengths=(4,), sections=sections, clock={})
        return scenario.model_copy(update={"cold": True})

    return st.integers(2, 4).map(matched)
