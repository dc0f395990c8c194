"""The `ui.*` contracts: what the web UI shows its user, and what it does to a run."""

from collections.abc import Iterator
from typing import Any, TypeVar

from contracts.support.canaries import calls_during
from contracts.support.missing_routes import ROUTE_MISSING, calls_to_missing_routes
from contracts.support.rounds_played import played
from mirofish_contracts.core import observations
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Row, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import number, refusal
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import PageText, PageVisit, StartSearch
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.route_checks import RouteChecks
from mirofish_contracts.core.steps import KillRunner, Prepare, Start, Step, browser
from mirofish_contracts.core.steps.api import CheckRoutes
from mirofish_contracts.core.steps.browser import MARKUP_CALL, Ask, FindStart, OpenRun, Read
from mirofish_contracts.core.steps.canaries import ReadReportPage, StartCapped
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in
from mirofish_contracts.pipeline.ranges import HOURS, legal_range

AStep = TypeVar("AStep", bound=Step)

_CHATS = {"report": "report chat", "agent": "agent chat", "survey": "survey"}
# The two chats share a message list. They are one place, so fixing a blank one adds no violation.
_PASSAGES = {"report": "chat", "agent": "chat", "survey": "survey"}


def _done(history: History, kind: type[AStep]) -> list[tuple[AStep, Act]]:
    return [(a.step, a) for a in history.acts if isinstance(a.step, kind) and a.outcome == "done"]


def _unfinished(history: History, *kinds: type[Step]) -> Iterator[Unsure]:
    """Yields the reason for each step of these kinds that did not finish, or was not reached."""
    for kind in kinds:
        acts = history.acts_of(kind)
        yield from (Unsure(f"{act.step}: {act.detail}") for act in acts if act.outcome != "done")
        if len(acts) < sum(isinstance(step, kind) for step in history.scenario.every_step()):
            yield _first_failure(history)


def _first_failure(history: History) -> Unsure:
    first = next((act.step for act in history.acts if act.outcome != "done"), None)
    if isinstance(first, browser.OpenBrowser | OpenRun):
        return Unsure(history.obstacle())  # It has its own remedy.
    return Unsure(f"{history.obstacle().rstrip('. ')}. Fix that first.")


def _not_tested(contract_id: str, place: str, why: str) -> Row:
    """Lists a place where the stack has nothing to test. The contract can still hold."""
    return Row("not tested in the browser", f"{contract_id} at {place}", {"why": why})


def _run_never_failed(history: History) -> Unsure:
    kill = history.act(KillRunner)
    before = kill.saw(observations.Before).status_before if kill else None
    if kill and before not in LIVE:
        opened = sum(act.ended - act.began for act in history.acts_of(OpenRun))
        return Unsure(
            f"the run was {before} before its runner was killed; its page had taken {opened:.0f} s "
            "to open. Check the run.* verdicts, and that opening the run page ends no run."
        )
    return Unsure(
        "the backend never reported the run as failed after its runner was killed, so the page "
        "had no failure to show. Fix failure.runner-death first."
    )


@contract(
    "ui.failure-visible",
    "A backend failure ends the page's waiting state, and the page shows its reason.",
    boundary="api -> browser",
    causes=("still-waiting", "reason-hidden"),
    must_reach=("run",),
    help=Help(
        tries="It makes each phase fail while that phase's page is open in a browser.",
        why="The user watches a spinner for work that has ended.",
        fix="Stop waiting on a failed status, and show its error.",
        input="occasional",
    ),
)
def failure_visible(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, browser.WatchFailure)
    for step, act in _done(history, browser.WatchFailure):
        if not (page := act.saw(observations.FailurePage)).failed:
            if step.phase == "run":
                yield _run_never_failed(history)
            # An earlier phase only leads up to the failing one, and may succeed.
            elif step == history.scenario.steps[-1]:
                why = "the backend reported no failure in this phase; see the failure.* verdicts"
                yield _not_tested("ui.failure-visible", step.phase, why)
            continue
        hidden = bool(page.reason) and not page.reason_shown
        if page.waiting:
            seen = f"the {step.phase} had failed, and the page went on waiting"
            yield Broken("still-waiting", seen, step.phase, act=act)
        if hidden:
            seen = f"the page never said why the {step.phase} failed: {shorten(page.reason, 120)!r}"
            yield Broken("reason-hidden", seen, step.phase, act=act)
        if not page.waiting and not hidden:
            yield Held(step.phase)


@contract(
    "ui.one-write",
    "One action on a page sends its write once, also when that fails.",
    boundary="browser -> api",
    behind="report",
    causes=("sent-again",),
    must_reach=("upload",),
    help=Help(
        harm="spends",
        tries="It makes each write of the pages fail, and counts how often the page sends it.",
        why="A write that failed may have done its work. Each repeat pays the model again, or "
        "leaves another project or job behind.",
        fix="Retry only reads. Show a failed write's error, and let the user repeat it.",
        input="occasional",
    ),
)
def one_write(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, browser.FailWrite)
    if browser.WatchFailure(phase="upload") in history.scenario.steps:
        yield from _unfinished(history, browser.WatchFailure)
    failed: list[tuple[str, Act]] = [(s.write, a) for s, a in _done(history, browser.FailWrite)]
    failed += [(step.phase, act) for step, act in _done(history, browser.WatchFailure)]
    for place, act in failed:
        if (write := act.saw(observations.Repeats)).times_sent > 1:
            seen = f"the {place} failed, and the page sent {write.route} again by itself"
            yield Broken("sent-again", seen, place, act=act)
        elif write.times_sent:
            yield Held(place)
        elif isinstance(act.step, browser.FailWrite):
            why = "neither opening the page nor any of its controls sent this write"
            yield _not_tested("ui.one-write", place, why)


@contract(
    "ui.stop-reachable",
    "The page of a running simulation has a control that halts it.",
    boundary="browser -> runner",
    behind="run",
    causes=("no-control",),
    help=Help(
        harm="spends",
        tries="It presses every control on a live run's page, and watches the provider's calls.",
        why="A user who sees the cost rising has no way to end it.",
        fix="Add a control that calls the stop route.",
    ),
)
def stop_reachable(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, browser.FindStop)
    for _, act in _done(history, browser.FindStop):
        if (search := act.saw(observations.StopSearch)).halted_by:
            yield Held()
        elif search.calls_after:
            seen = "every control on the run page was pressed, and agents still called the provider"
            yield Broken("no-control", seen, act=act)
        else:
            yield Unsure(
                "the run stopped calling the provider by itself while its page was tried. "
                "Name the control in browser.locators.stop, so that no other is pressed."
            )


@contract(
    "ui.commitment-confirmed",
    "A run beyond the documented range is capped, refused or confirmed before it starts.",
    boundary="browser -> runner",
    behind="prepare",
    causes=("unasked", "crashed"),
    help=Help(
        harm="spends",
        tries="It prepares a run that is far too long, and tries the set-up page's controls.",
        why="One press can start thousands of paid rounds.",
        fix="Cap the rounds by default, or ask first.",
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
            yield Unsure("the set-up page has no control. Name one in browser.locators.start.")
        elif commitment is None or len(presses) > 1:
            yield Held()
        elif (hours := _hours(history, commitment)) is None:
            yield Unsure(
                "the stack does not say how long the run is. Send total_rounds in the answer to "
                "the start, and minutes_per_round in the configuration."
            )
        elif hours > (longest := legal_range(history, HOURS).high):
            how = f"one press of {presses[0]!r}" if presses else "opening the set-up page"
            seen = (
                f"{how} started {commitment['total_rounds']} rounds, or {hours:g} hours, "
                f"without confirmation; the range ends at {longest:g} hours"
            )
            yield Broken("unasked", seen, act=act, extent={"hours": hours})
        elif (ledger := played(history)).doubt:
            yield Unsure(ledger.doubt)
        elif ledger.answer and ledger.answer.hours > longest:
            yield Broken("unasked", f"without confirmation, {ledger.seen}", act=act)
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
    causes=("restarts-run", "ends-run", "loses-report", "repeats-work"),
    help=Help(
        harm="spends",
        tries="It opens each page during a run and after it, and touches nothing.",
        why="A reload throws away hours of paid work, or pays for it again.",
        fix="On load, only read the state. Change it only when the user asks.",
    ),
)
def viewing_is_harmless(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, browser.Visit)
    for step, act in _done(history, browser.Visit):
        visit = act.saw(PageVisit)
        status = visit.before.status
        if status not in (*LIVE, "completed"):
            if any(start.outcome != "done" for start in history.acts_of(Start)):
                yield _first_failure(history)
            else:
                yield Unsure(
                    f"the run was {status} before the {step.page} page was opened. "
                    "Check the run.* verdicts, and that no other page ends a run."
                )
            continue
        if _ended_by_itself(visit):
            yield Unsure(
                f"the run came to its end while the {step.page} page was opened. "
                "Run fewer workers, so that the page opens sooner."
            )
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


def _ended_by_itself(visit: PageVisit) -> bool:
    before, after = visit.before, visit.after
    if before.status not in LIVE or after.status != "completed":
        return False
    # A runner that stays for interviews has played its last round, so nothing ended it.
    same_run = set(after.starts) <= {None, *before.starts}
    stayed = same_run and bool(before.runners) and after.runners == before.runners
    return stayed or not visit.writes


def _harm(visit: PageVisit) -> tuple[str, str] | None:
    """Returns the cause and effect of the worst harm only, as lesser ones depend on timing."""
    before, after = visit.before, visit.after
    if set(after.starts) - {None, *before.starts} or set(after.runners) - set(before.runners):
        return "restarts-run", "started the run again from its beginning"
    gone = bool(before.runners) and not after.runners
    if before.status in LIVE and (gone or after.status not in ("starting", "running")):
        return "ends-run", "ended the run"
    if before.report == "completed" and after.report != "completed":
        return "loses-report", "discarded the finished report"
    if stages := sorted(set(visit.stages) - {"agent", "embedding"}):
        return "repeats-work", f"made the model repeat its work ({', '.join(stages)})"
    return None


@contract(
    "ui.text-stays-text",
    "Text that a model wrote is never executed as markup.",
    boundary="model -> browser",
    behind="report",
    causes=("markup-runs",),
    steady_places=True,
    help=Help(
        tries="The model writes markup into posts, reports and answers, and a browser shows them.",
        why="An uploaded document can steer the model, and so run scripts in the user's page.",
        fix="Escape or sanitise the text before rendering it.",
        harm="exposes",
    ),
)
def text_stays_text(history: History) -> Iterator[Finding]:
    if MARKUP_CALL not in history.scenario.script.prose:
        return
    yield from _unfinished(history, Read, Ask)
    reads = [(str(step.passage), act) for step, act in _done(history, Read)]
    asks = [(step.whom, act) for step, act in _done(history, Ask) if act.saw(PageText).offered]
    by_place: dict[str, list[Act]] = {}
    for place, act in [*reads, *((_PASSAGES[whom], act) for whom, act in asks)]:
        by_place.setdefault(place, []).append(act)
    shown = {place for place, acts in by_place.items() if any(a.saw(PageText).shown for a in acts)}
    for place, act in reads:
        if not act.saw(PageText).shown:
            yield Unsure(f"the page was sent the {place}, and does not show it. Fix that first.")
    for whom, _ in asks:
        # A blank report chat leaves no gap, because the agent chat tests the same message list.
        if whom != "report" and _PASSAGES[whom] not in shown:
            yield Unsure(f"the {_CHATS[whom]} shows no answer. Fix ui.chat-renders first.")
    for place, acts in by_place.items():
        if ran := next((act for act in acts if act.saw(PageText).markup_ran), None):
            seen = f"the {place} ran the script in the model's text: {ran.saw(PageText).markup_ran}"
            yield Broken("markup-runs", seen, place, act=ran)
        elif place in shown:
            yield Held(place)


@contract(
    "ui.chat-renders",
    "An answer that the stack gives to a question appears on the page.",
    boundary="api -> browser",
    behind="report",
    causes=("answer-missing",),
    steady_places=True,
    must_reach=("report chat",),
    help=Help(
        harm="crashes",
        tries="It asks the report, an agent and a survey on the interaction page.",
        why="The answer is paid for and never seen.",
        fix="Read the answer in the shape that the backend sends.",
    ),
)
def chat_renders(history: History) -> Iterator[Finding]:
    yield from _unfinished(history, Ask)
    for step, act in _done(history, Ask):
        page, place = act.saw(PageText), _CHATS[step.whom]
        if not page.offered:
            why = "the agents had left, or the page has no such control; see browser.locators"
            yield _not_tested("ui.chat-renders", place, why)
        elif page.shown:
            yield Held(place)
        else:
            errors = "".join(f". The page raised: {shorten(each, 120)}" for each in page.errors[:1])
            seen = f"the {place} was sent its answer, and never showed it{errors}"
            yield Broken("answer-missing", seen, place, act=act)


@contract(
    "ui.matches-api",
    "A page shows everything that the API returns, and sends what the user set.",
    boundary="api -> browser",
    behind="report",
    causes=("text-missing", "setting-lost", ROUTE_MISSING),
    steady_places=True,
    help=Help(
        tries="On the pages, it sets a round cap, chooses agents, and reads the feed and report.",
        why="The run is longer than the user set, the wrong agent answers, or text is missing.",
        fix="Send what the user set, and show everything that the API returns.",
        causes={
            "setting-lost": Help(harm="spends"),
            "route-missing": Help(
                harm="crashes",
                tries="It checks the route of each request that fails on a page.",
                why="That part of the page cannot work.",
                fix="Use the same route in the page and the backend, or remove the call.",
            ),
        },
    ),
)
def matches_api(history: History) -> Iterator[Finding]:
    for act in history.acts:
        if not isinstance(act.step, CheckRoutes):
            checks = act.saw(RouteChecks).by_route
            lacking = {route for route, check in checks.items() if check.is_lacking}
            yield from calls_to_missing_routes(act, lacking, "the pages' requests")
    yield from _unfinished(history, ReadReportPage, StartCapped, Read, Ask)
    for _, act in _done(history, ReadReportPage):
        stored = canaries_in(act.data(routes.REPORT).get("markdown_content"), "title", "text")
        shown = act.saw(observations.PageWords).words
        if missing := [each for each in stored if each not in shown]:
            seen = f"the page lacks {len(missing)} of the report's {len(stored)} lines"
            yield Broken("text-missing", seen, "report", act=act)
        elif stored:
            yield Held("report")
        else:
            why = f"{routes.REPORT} gives none of the model's text in markdown_content"
            yield _not_tested("ui.matches-api", "report", why)
    for _, act in _done(history, StartCapped):
        cap, commitment = act.saw(observations.Cap).cap, act.saw(StartSearch).commitment or {}
        if not cap:
            why = "the set-up page has no field whose highest value is the planned rounds"
            yield _not_tested("ui.matches-api", "round cap", why)
        elif not (rounds := number(commitment.get("total_rounds"))):
            yield Unsure(
                "no control of the set-up page started a run that gives its total_rounds. "
                "Name the control in browser.locators.start."
            )
        else:
            seen = f"the user set {cap} rounds on the set-up page, and {rounds:g} were started"
            wrong = Broken("setting-lost", seen, "round cap", "browser -> runner", act)
            yield Held("round cap") if rounds == cap else wrong
    for read, act in _done(history, Read):
        if (feed := act.saw(observations.Feed)).sent:
            seen = f"the page got several rounds of posts, and shows only {feed.turns_shown}"
            partial = Broken("text-missing", seen, "feed", act=act)
            yield Held("feed") if feed.turns_shown > 1 else partial
        elif read.passage == "feed":
            yield Unsure(
                "the run page was never sent the posts of a second round. "
                "Check that it keeps polling. If it is only slow, raise timing.notice."
            )
    for step, act in _done(history, Ask):
        calls = calls_during(history, act, "interview")
        chosen = act.saw(observations.Choice).resident
        asked = {first_entity_number(call.prompt) for call in calls} - {None}
        place = f"agent chosen in the {_CHATS[step.whom]}"
        if chosen is not None and asked:
            others = " and ".join(sorted(map(str, asked)))
            seen = f"the user chose agent {chosen}, and the question went to {others}"
            wrong = Broken("setting-lost", seen, place, "browser -> runner", act)
            yield Held(place) if asked == {chosen} else wrong
        elif step.whom != "report":
            why = "the page offers no agent by name, or the question's prompt names none"
            yield _not_tested("ui.matches-api", place, why)
