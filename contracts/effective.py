"""Each setting of the user or the model has its effect."""

import math
from collections import Counter
from collections.abc import Iterator

from contracts.support.canaries import (
    Run,
    by_entity,
    calls_during,
    documents_text,
    done,
    owner_of,
    resident,
    runs_of,
    type_of_owner,
    unreached,
)
from contracts.support.runs import stored_config
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.steps import AwaitEnd, Build, Prepare, PrepareAgain, Report
from mirofish_contracts.core.steps.canaries import Question, Reset
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary

# MiroFish activates half as many agents again in peak hours.
_PEAK = 1.5


@contract(
    "effective.settings",
    "What the user or the model sets changes the run.",
    boundary="prepare -> runner",
    behind="run",
    causes=("ignored",),
    must_reach=("active_hours",),
    help=Help(
        tries="It sets chunks, hours, activity, stances, caps and platforms, forces jobs to run "
        "again and resets a project, and watches for each effect.",
        why="The user pays for a configuration that the run ignores.",
        fix="Use the setting in the run.",
        steps=("await-end", "start", "prepare"),
    ),
)
@reads_whole_texts()
def settings(history: History) -> Iterator[Finding]:
    yield from unreached(history, AwaitEnd)
    if build := done(history, Build):
        yield from _chunks(history, build)
        yield from _forced_jobs_and_resets(history)
    if prepare := done(history, Prepare):
        yield from _prepare_options(history, prepare)
    for run in runs_of(history)[:1]:
        yield from _interview_platform(history, run)
        yield from _schedule(history, run)
        yield from _stance_and_narrative(history, run)


def _finding(setting: str, is_ignored: bool, seen: str, act: Act) -> Finding:
    return (
        Broken("ignored", f"{setting}: {seen}", setting, act=act) if is_ignored else Held(setting)
    )


def _chunks(history: History, build: Act) -> Iterator[Finding]:
    assert isinstance(build.step, Build)
    text, size, overlap = documents_text(history), build.step.chunk_size, build.step.chunk_overlap
    calls = history.calls_at("extraction")
    chunks = [lines for call in calls if (lines := canaries_in(call.prompt, "line"))]
    if size and chunks:
        # The first has no earlier chunks in its prompt.
        first = min(chunks, key=lambda each: (text.find(each[0]), len(each)))
        length = text.find(first[-1]) - text.find(first[0])
        fits = size / 4 <= length <= size * 1.25 or length < size > len(text) / 2
        seen = f"it is {size}, and a chunk has {length} characters"
        yield _finding("chunk_size", not fits, seen, build)
    # Chunks of two files need not overlap.
    if overlap and (joins := len(chunks) - len(history.scenario.documents)) > 0:
        twice = sum(len(set(each)) for each in chunks) - len(set().union(*chunks))
        shared = twice / joins * len(text) / len(canaries_in(text, "line"))
        seen = f"it is {overlap}, and chunks share about {shared:.0f} characters"
        yield _finding("chunk_overlap", shared < overlap / 3, seen, build)


def _forced_jobs_and_resets(history: History) -> Iterator[Finding]:
    for act in (each for each in history.acts if each.outcome == "done"):
        match act.step:
            case PrepareAgain() | Report(force=True):
                job = "report" if isinstance(act.step, Report) else "prepare"
                is_idle = not calls_during(history, act, "section", "agent-config")
                seen = "it was accepted, and the model was not asked again"
                yield _finding(f"force_regenerate of a {job}", is_idle, seen, act)
            case Reset():
                has_graph = bool(act.data(routes.PROJECT).get("graph_id"))
                yield _finding("reset", has_graph, "the project still has its graph", act)


def _prepare_options(history: History, act: Act) -> Iterator[Finding]:
    assert isinstance(act.step, Prepare)
    if wanted := act.step.entity_types:
        made = by_entity(act.data(routes.PROFILES).get("profiles"))
        others = sum(type_of_owner(owner) not in wanted for owner, _ in made if owner)
        yield _finding("entity_types", others > 0, f"{others} agents are of other types", act)
    if not act.step.use_llm_for_profiles:
        calls = len(calls_during(history, act, "profile"))
        seen = f"it is off, and the model was asked for {calls} personas"
        yield _finding("use_llm_for_profiles", calls > 0, seen, act)


def _interview_platform(history: History, run: Run) -> Iterator[Finding]:
    for act in history.acts_of(Question):
        assert isinstance(act.step, Question)
        if (named := act.step.platform) and (calls := calls_during(history, act, "interview")):
            other = "twitter" if named == "reddit" else "reddit"
            texts = [call.description.lower() for call in calls]
            is_ignored = any(other in text and named not in text for text in texts)
            seen = f"only {named} was named, and agents were asked on {other}"
            yield _finding(f"interview's platform{run.where}", is_ignored, seen, act)


def _schedule(history: History, run: Run) -> Iterator[Finding]:
    config = stored_config(history)
    times, agents = mapping(config.get("time_config")), rows(config.get("agent_configs"))
    rounds = number(run.start.data(routes.START).get("total_rounds")) or 0
    hours = rounds * (number(times.get("minutes_per_round")) or 0) / 60
    cap = number(times.get("agents_per_hour_max")) or len(agents)
    for platform in {call.platform for call in run.calls}:
        taken = Counter(owner_of(call) for call in run.calls if call.platform == platform)
        if cap * _PEAK < len(agents):
            is_over = taken.total() > math.ceil(cap * _PEAK) * rounds
            seen = f"it is {cap:g}, and agents took {taken.total()} turns in {rounds:g} rounds"
            yield _finding(f"agents_per_hour_max{run.where}", is_over, seen, run.end)
            continue
        # A stack may leave out agents by chance. Then only too many turns show anything.
        always_active = sum(_active_share(each) == 1 for each in agents)
        is_exact = sum(count == rounds for count in taken.values()) >= always_active
        for each in agents:
            owner, share = resident(each.get("entity_name")), _active_share(each)
            if share is None or (0 < share < 1 and hours % 24):
                continue
            due, turns = share * rounds, taken[owner]
            field = "activity_level" if not each["activity_level"] or share == 1 else "active_hours"
            too_few = (is_exact and turns < math.floor(due)) or (due >= 8 and not turns)
            seen = f"{owner} should act in {due:g} of {rounds:g} rounds, and acted in {turns}"
            yield _finding(field + run.where, too_few or turns > math.ceil(due), seen, run.end)


def _active_share(agent: dict[str, object]) -> float | None:
    """The share of a day's rounds in which the agent acts. None where chance decides."""
    level, hours = agent.get("activity_level"), agent.get("active_hours")
    if level not in (0, 1) or not isinstance(hours, list):
        return None
    return len(hours) / 24 if level else 0


def _stance_and_narrative(history: History, run: Run) -> Iterator[Finding]:
    config, seen = stored_config(history), "it is stored, and reaches no agent"
    prompts = {owner_of(call): f"{call.description} {call.words}" for call in run.calls}
    arrived = [
        str(row["stance"]) in prompts[owner]
        for owner, row in by_entity(config.get("agent_configs"), "entity_name")
        if owner in prompts and row.get("stance")
    ]
    if arrived:
        yield _finding("stance", not any(arrived), seen, run.end)
    if canary("narrative") in str(config.get("event_config")):
        yield _finding(
            "narrative_direction", canary("narrative") not in str(prompts), seen, run.end
        )
