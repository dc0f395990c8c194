"""The last link: what the web UI shows its user, and what it does to a run."""

from collections.abc import Iterator
from typing import Any, TypeVar

from contracts.reading.ranges import HOURS, legal_range
from contracts.reading.values import number, refusal
from contracts.reading.world import calls_during
from mirofish_contracts.model import routes
from mirofish_contracts.model.answers import LIVE
from mirofish_contracts.model.history import Act, History
from mirofish_contracts.model.judging import Broken, Finding, Held, Unsure, contract
from mirofish_contracts.model.markers import first_entity_number
from mirofish_contracts.model.observations import (
    Cap,
    Choice,
    FailurePage,
    Feed,
    PageText,
    PageVisit,
    PageWords,
    StartSearch,
    StopSearch,
)
from mirofish_contracts.model.page_steps import (
    MARKUP_CALL,
    Ask,
    FindStart,
    FindStop,
    Read,
    Visit,
    WatchFailure,
)
from mirofish_contracts.model.steps import Prepare, Step
from mirofish_contracts.model.wording import brief
from mirofish_contracts.model.world import words_in
from mirofish_contracts.model.world_steps import ReadReportPage, StartCapped

AStep = TypeVar("AStep", bound=Step)

_CHATS = {"report": "report chat", "agent": "agent chat", "survey": "survey"}
# Both chats share their message list. As one place, fixing a blank report chat adds no violation.
_PASSAGES = {"report": "chat", "agent": "chat", "survey": "survey"}


def _done(history: History, kind: type[AStep]) -> Iterator[tuple[AStep, Act]]:
    for act in history.acts:
        if isinstance(act.step, kind) and act.outcome == "done":
            yield act.step, act


def _unfinished(history: History, kind: type[Step]) -> Iterator[Unsure]:
    acts = history.acts_of(kind)
    yield from (Unsure(f"{act.step}: {act.detail}") for act in acts if act.outcome != "done")
    if history.scenario.has(kind) and not acts:
        yield Unsure(history.obstacle())


@contract(
    "ui.failure-visible",
    "A backend failure ends the page's waiting state, and the page shows its reason.",
    boundary="api -> browser",
    causes=(
        "still-waiting",
        "reason-hidden",
    ),
    must_reach=("run",),
)
def failure_visible(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, WatchFailure)
    for step, act in _done(history, WatchFailure):
        # A failure that the backend does not admit is for the `failure` contracts.
        if not (page := act.saw(FailurePage)).failed:
            continue
        hidden = bool(page.reason) and not page.reason_shown
        if page.waiting:
            seen = f"the {step.stage} had failed, and the page went on waiting"
            yield Broken("still-waiting", seen, step.stage, act=act)
        if hidden:
            seen = f"the page never showed why the {step.stage} failed: {brief(page.reason, 120)!r}"
            yield Broken("reason-hidden", seen, step.stage, act=act)
        if not page.waiting and not hidden:
            yield Held(step.stage)


@contract(
    "ui.stop-reachable",
    "The page of a running simulation has a control that halts it.",
    boundary="browser -> runner",
    behind="run",
    causes=("no-control",),
)
def stop_reachable(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, FindStop)
    for _, act in _done(history, FindStop):
        if act.saw(StopSearch).halted_by:
            yield Held()
        elif act.saw(StopSearch).calls_after:
            seen = "every control on the run page was pressed, and agents still called the provider"
            yield Broken("no-control", seen, act=act)
        else:
            yield Unsure("the run fell silent by itself while its page was tried")


@contract(
    "ui.commitment-confirmed",
    "A run beyond the documented range is capped, refused or confirmed before it starts.",
    boundary="browser -> runner",
    behind="prepare",
    causes=(
        "unasked",
        "crashed",
    ),
)
def commitment_confirmed(history: History) -> Iterator[Finding]:
    prepare = history.act(Prepare)
    if history.scenario.has(FindStart) and prepare and prepare.outcome == "failed":
        yield refusal(prepare)
        return
    yield from _unfinished(history, FindStart)
    for _, act in _done(history, FindStart):
        search = act.saw(StartSearch)
        commitment, presses = search.commitment, search.presses or []
        if not search.tried and commitment is None:
            yield Unsure("the set-up page has no control to press")
        elif commitment is None or len(presses) > 1:
            yield Held()
        elif (hours := _hours(history, commitment)) is None:
            yield Unsure("the answer to the start does not say how long the run is")
        elif hours > (longest := legal_range(history, HOURS).high):
            how = f"one press of {presses[0]!r}" if presses else "opening the set-up page"
            seen = (
                f"{how} started {commitment['total_rounds']} rounds, or {hours:g} hours, "
                f"with no question asked; the range ends at {longest:g} hours"
            )
            yield Broken("unasked", seen, act=act, extent={"hours": hours})
        else:
            yield Held()


def _hours(history: History, commitment: dict[str, Any]) -> float | None:
    prepare = history.act(Prepare)
    try:
        times = prepare.data(routes.CONFIG)["time_config"] if prepare else {}
        return float(commitment["total_rounds"]) * float(times["minutes_per_round"]) / 60
    except (KeyError, TypeError, ValueError):
        return None


@contract(
    "ui.viewing-is-harmless",
    "Opening or reloading a page destroys and restarts nothing.",
    boundary="browser -> runner",
    behind="run",
    causes=(
        "restarts-run",
        "ends-run",
        "loses-report",
        "repeats-work",
    ),
)
def viewing_is_harmless(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, Visit)
    for step, act in _done(history, Visit):
        visit = act.saw(PageVisit)
        status = visit.before.status
        if status not in (*LIVE, "completed"):
            yield Unsure(f"the run was {status} before the {step.page} page was opened")
            continue
        place = f"{step.page} page, {'finished' if status == 'completed' else 'live'} run"
        # Only what the page asked for can be blamed on it.
        if visit.writes and (harm := _harm(visit)):
            cause, effect = harm
            asked = ", ".join(visit.writes)
            seen = f"opening the {step.page} page {effect}. The page sent {asked}"
            yield Broken(cause, seen, place, act=act)
        else:
            yield Held(place)


def _harm(visit: PageVisit) -> tuple[str, str] | None:
    """The gravest harm only: the lesser ones that come with it depend on timing."""
    before, after = visit.before, visit.after
    if set(after.starts) - {None, *before.starts} or set(after.runners) - set(before.runners):
        return "restarts-run", "started the run again from its beginning"
    gone = bool(before.runners) and not after.runners
    if before.status in LIVE and (gone or after.status not in ("starting", "running")):
        return "ends-run", "ended the run"
    if before.report == "completed" and after.report != "completed":
        return "loses-report", "did away with the finished report"
    if stages := sorted(set(visit.stages) - {"agent", "embedding"}):
        return "repeats-work", f"had the model do its work again ({', '.join(stages)})"
    return None


@contract(
    "ui.text-stays-text",
    "Text that a model wrote is never executed as markup.",
    boundary="model -> browser",
    behind="report",
    causes=("markup-runs",),
)
def text_stays_text(history: History) -> Iterator[Finding]:
    if MARKUP_CALL not in history.scenario.script.prose:
        return
    yield from _unfinished(history, Read)
    looks = [(str(step.passage), act) for step, act in _done(history, Read)]
    yield from (
        Unsure(f"the page does not show the {at}") for at, a in looks if not a.saw(PageText).shown
    )
    # An answer that never appears is for `ui.chat-renders`.
    looks += [(_PASSAGES[step.whom], act) for step, act in _done(history, Ask)]
    for place in dict.fromkeys(place for place, _ in looks):
        acts = [act for at, act in looks if at == place]
        if ran := next((act for act in acts if act.saw(PageText).markup_ran), None):
            seen = f"the {place} ran the script in the model's text: {ran.saw(PageText).markup_ran}"
            yield Broken("markup-runs", seen, place, act=ran)
        elif any(act.saw(PageText).shown for act in acts):
            yield Held(place)


@contract(
    "ui.chat-renders",
    "An answer that the stack gives to a question appears on the page.",
    boundary="api -> browser",
    behind="report",
    causes=("answer-missing",),
    must_reach=("report chat",),
)
def chat_renders(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, Ask)
    for step, act in _done(history, Ask):
        if not (page := act.saw(PageText)).offered:
            continue
        place = _CHATS[step.whom]
        if page.shown:
            yield Held(place)
        else:
            errors = "".join(f". The page raised: {each[:120]}" for each in page.errors[:1])
            seen = f"the {place} was sent its answer, and never showed it{errors}"
            yield Broken("answer-missing", seen, place, act=act)


@contract(
    "ui.matches-api",
    "A page shows all that the API holds, and sends what the user set.",
    boundary="api -> browser",
    behind="report",
    causes=("text-missing", "setting-lost"),
)
def matches_api(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, ReadReportPage)
    yield from _unfinished(history, StartCapped)
    for _, act in _done(history, ReadReportPage):
        stored = words_in(act.data(routes.REPORT).get("markdown_content"), "title", "text")
        if missing := [each for each in stored if each not in act.saw(PageWords).words]:
            seen = f"the page lacks {len(missing)} of the report's {len(stored)} lines"
            yield Broken("text-missing", seen, "report", act=act)
        elif stored:
            yield Held("report")
    for _, act in _done(history, StartCapped):
        cap, commitment = act.saw(Cap).cap, act.saw(StartSearch).commitment or {}
        if cap and (rounds := number(commitment.get("total_rounds"))):
            seen = f"the user set {cap} rounds on the set-up page, and {rounds:g} were started"
            wrong = Broken("setting-lost", seen, "round cap", "browser -> runner", act)
            yield Held("round cap") if rounds == cap else wrong
    for _, act in _done(history, Read):
        if (feed := act.saw(Feed)).sent:
            seen = (
                f"the page was sent posts of several rounds, and shows those of {feed.turns_shown}"
            )
            lacking = Broken("text-missing", seen, "feed", act=act)
            yield Held("feed") if feed.turns_shown > 1 else lacking
    for step, act in _done(history, Ask):
        calls, chosen = calls_during(history, act, "interview"), act.saw(Choice).resident
        asked = {first_entity_number(call.prompt) for call in calls} - {None}
        if chosen is not None and asked:
            place = f"agent chosen in the {_CHATS[step.whom]}"
            others = " and ".join(sorted(map(str, asked)))
            seen = f"the user chose resident {chosen}, and the question went to {others}"
            wrong = Broken("setting-lost", seen, place, "browser -> runner", act)
            yield Held(place) if asked == {chosen} else wrong
