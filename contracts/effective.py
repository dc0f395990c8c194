"""What the user or the plan sets changes the run, and nothing else gets into it."""

import math
from collections import Counter
from collections.abc import Iterator

from contracts.support.canaries import (
    Run,
    calls_during,
    done,
    number_of,
    owner_of,
    platform_of,
    resident,
    runs_of,
    unreached,
)
from contracts.support.runs import stored_config
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.markers import strangers_in
from mirofish_contracts.core.steps import AwaitEnd, Build, Prepare, PrepareAgain, Report
from mirofish_contracts.core.steps.canaries import Neighbour, Question, ReadViews, Reset
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary

# MiroFish wakes half as many again in peak hours.
_PEAK = 1.5


@contract(
    "effective.settings",
    "What the user or the plan sets changes the run.",
    boundary="prepare -> runner",
    behind="run",
    causes=("ignored",),
    must_reach=("active_hours",),
    help=Help(
        harm="misleads",
        tries="It sets chunks, hours, activity, stances, caps and platforms, forces work again "
        "and resets a project, and watches for each effect.",
        why="The user pays for a plan that the run ignores.",
        fix="Use the setting in the run.",
        steps=("await-end", "start", "prepare"),
    ),
)
@reads_whole_texts()
def settings(history: History) -> Iterator[Finding]:
    yield from unreached(history, AwaitEnd)
    if build := done(history, Build):
        yield from _chunk_size(history, build)
        yield from _chunk_overlap(history, build)
        yield from _repeats(history)
    prepare = done(history, Prepare)
    if prepare and isinstance(prepare.step, Prepare) and (wanted := prepare.step.entity_types):
        made = [
            resident(row.get("name")) for row in rows(prepare.data(routes.PROFILES).get("profiles"))
        ]
        others = [o for o in made if o and canaries.type_of(number_of(o)) not in wanted]
        yield _effect(
            "entity_types", others and f"{len(others)} agents are of other types", prepare
        )
    if prepare and isinstance(prepare.step, Prepare) and not prepare.step.use_llm_for_profiles:
        asked = calls_during(history, prepare, "profile")
        seen = f"it is off, and the model was asked for {len(asked)} personas"
        yield _effect("use_llm_for_profiles", asked and seen, prepare)
    for run in runs_of(history)[:1]:
        yield from _interview_platform(history, run)
        yield from _schedule(history, run)
        yield from _attitudes(history, run)


def _effect(place: str, lack: object, act: Act) -> Finding:
    return Broken("ignored", f"{place}: {lack}", place, act=act) if lack else Held(place)


def _chunk_size(history: History, build: Act) -> Iterator[Finding]:
    assert isinstance(build.step, Build)
    text = "\n".join(each.text for each in history.scenario.documents)
    chunks = [canaries_in(call.prompt, "line") for call in history.calls_at("extraction")]
    # The first has no earlier chunks in its prompt.
    if (size := build.step.chunk_size) and (
        first := min(
            filter(None, chunks), key=lambda each: (text.find(each[0]), len(each)), default=None
        )
    ):
        length = text.find(first[-1]) - text.find(first[0])
        fits = size / 4 <= length <= size * 1.25 or length < size > len(text) / 2
        yield _effect(
            "chunk_size", not fits and f"it is {size}, and a chunk has {length} characters", build
        )


def _chunk_overlap(history: History, build: Act) -> Iterator[Finding]:
    assert isinstance(build.step, Build)
    text = "\n".join(each.text for each in history.scenario.documents)
    chunks = [set(canaries_in(call.prompt, "line")) for call in history.calls_at("extraction")]
    # No overlap is due between two files.
    seams = sum(map(bool, chunks)) - len(history.scenario.documents)
    if (overlap := build.step.chunk_overlap) and seams > 0:
        twice = sum(map(len, chunks)) - len(set().union(*chunks))
        length = twice / seams * len(text) / len(canaries_in(text, "line"))
        seen = f"it is {overlap}, and chunks share about {length:.0f} characters"
        yield _effect("chunk_overlap", length < overlap / 3 and seen, build)


def _repeats(history: History) -> Iterator[Finding]:
    for act in (each for each in history.acts if each.outcome == "done"):
        match act.step:
            case PrepareAgain() | Report(force=True):
                job = "report" if isinstance(act.step, Report) else "prepare"
                is_idle = not calls_during(history, act, "section", "agent-config")
                seen = "it was accepted, and the model was not asked again"
                yield _effect(f"force_regenerate of a {job}", is_idle and seen, act)
            case Reset():
                kept = act.data(routes.PROJECT).get("graph_id")
                yield _effect("reset", kept and "the project still has its graph", act)


def _interview_platform(history: History, run: Run) -> Iterator[Finding]:
    for act in history.acts_of(Question):
        assert isinstance(act.step, Question)
        if act.step.platform and (calls := calls_during(history, act, "interview")):
            others = {platform_of(call) for call in calls} - {act.step.platform, None}
            seen = f"only {act.step.platform} was named, and agents were asked on another"
            yield _effect("interview's platform" + run.where, others and seen, act)


def _schedule(history: History, run: Run) -> Iterator[Finding]:
    config = stored_config(history)
    clock, habits = mapping(config.get("time_config")), rows(config.get("agent_configs"))
    rounds = number(run.start.data(routes.START).get("total_rounds")) or 0
    hours = rounds * (number(clock.get("minutes_per_round")) or 0) / 60
    crowd = number(clock.get("agents_per_hour_max")) or len(habits)
    for platform in {call.platform for call in run.calls}:
        taken = Counter(owner_of(call) for call in run.calls if call.platform == platform)
        if crowd * _PEAK < len(habits):
            most = math.ceil(crowd * _PEAK) * rounds
            seen = f"at most {crowd:g} were to act, and {taken.total()} did in {rounds:g} rounds"
            yield _effect(f"agents_per_hour_max{run.where}", taken.total() > most and seen, run.end)
            continue
        # A stack may leave out agents by chance. Then only too many turns show anything.
        is_exact = sum(count == rounds for count in taken.values()) >= sum(
            _share(each) == 1 for each in habits
        )
        for each in habits:
            owner, share = resident(each.get("entity_name")), _share(each)
            if share is None or (0 < share < 1 and hours % 24):
                continue
            due, turns = share * rounds, taken[owner]
            field = (
                "activity_level" if each["activity_level"] == 0 or share == 1 else "active_hours"
            )
            wrong = turns > math.ceil(due) or (turns < math.floor(due) and is_exact)
            wrong |= due >= 8 and not turns
            seen = f"by it {owner} was to act in {due:g} of {rounds:g} rounds, and acted in {turns}"
            yield _effect(field + run.where, wrong and seen, run.end)


def _share(habits: dict[str, object]) -> float | None:
    """Of a day's rounds, those in which the agent acts. None where chance decides."""
    level, hours = habits.get("activity_level"), habits.get("active_hours")
    if level not in (0, 1) or not isinstance(hours, list):
        return None
    return len(hours) / 24 if level else 0


def _attitudes(history: History, run: Run) -> Iterator[Finding]:
    config = stored_config(history)
    told = {owner_of(call): f"{call.description} {call.words}" for call in run.calls}
    stances = [
        str(row.get("stance")) in told[owner]
        for row in rows(config.get("agent_configs"))
        if (owner := resident(row.get("entity_name"))) in told and row.get("stance")
    ]
    if stances:
        yield _effect("stance", not any(stances) and "it is stored, and reaches no agent", run.end)
    if canary("narrative") in str(config.get("event_config")):
        reached = canary("narrative") in str(told)
        yield _effect(
            "narrative_direction", not reached and "it is stored, and reaches no agent", run.end
        )


@contract(
    "apart.projects",
    "Nothing of one project, or of an earlier run, shows in another's prompts or views.",
    boundary="graph -> prepare",
    causes=("leak",),
    must_reach=("beside a neighbour",),
    help=Help(
        harm="misleads",
        tries="It runs beside another project that shares a name with it, and runs twice.",
        why="One user's documents shape, and show in, another's forecast.",
        fix="Limit each read and write to its own project and run.",
        clues=("graph_id",),
    ),
)
def apart(history: History) -> Iterator[Finding]:
    if history.act(Neighbour) and history.act(ReadViews):
        yield Held("beside a neighbour")
    # A neighbour borrows one of our names, so its own calls may be taken for ours.
    visits = history.acts_of(Neighbour)
    calls = [c for c in history.calls if not any(v.began <= c.at <= v.ended for v in visits)]
    for stage in dict.fromkeys(call.stage for call in calls):
        place = f"the {stage} prompt"
        mixed = [call for call in calls if call.stage == stage and call.strangers]
        yield Broken("leak", f"{place} holds text of two projects", place) if mixed else Held(place)
    for act in history.acts:
        for answer in act.exchanges:
            # Only an answer about one thing. A list may hold everyone's.
            if (
                answer.accepted
                and isinstance(act.step, Build | Prepare | ReadViews)
                and answer.data
            ):
                foreign = strangers_in(str(answer.data), history.marker)
                seen = f"{answer.route} shows things of {len(foreign)} other project(s)"
                yield Broken("leak", seen, answer.route, act=act) if foreign else Held(answer.route)
    yield from _earlier_runs(history)


def _earlier_runs(history: History) -> Iterator[Finding]:
    runs = runs_of(history)
    for run in runs[1:]:
        old = set(canaries_in([call.reply for call in runs[0].calls], "post"))
        stations = {"the agent prompt": str([call.words for call in run.calls])}
        for route in (routes.ACTIONS, routes.POSTS, routes.COMMENTS):
            stations[route] = str([each.body for each in run.views.all(route)])
        for station, text in stations.items():
            place, left = f"{station}, after a restart", old.intersection(canaries_in(text))
            seen = f"after a forced restart, {station} holds {len(left)} posts of the earlier run"
            yield Broken("leak", seen, place, act=run.views) if left else Held(place)
