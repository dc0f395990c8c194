"""The `failure` contracts about what a provider sends: bad replies, wrappings and brief errors."""

from collections.abc import Iterator
from typing import get_args

from contracts.support.disclosure import admits_trouble, silence, unclear
from contracts.support.jobs import (
    BOUNDARIES,
    entity_types,
    job_name,
    jobs,
    node_count,
    personas_of,
    what_was_lost,
)
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.outcomes import is_python_error
from mirofish_contracts.core.script import BadReply, OddShape, TransientError, Wrapping
from mirofish_contracts.core.steps import Build, Prepare, Report, Upload
from mirofish_contracts.pipeline import routes

# The official client tries three times.
LONGEST_BRIEF_FAULT = 2


def _only_faults(history: History, *families: object) -> bool:
    faults = history.scenario.script.faults
    kinds = [kind for family in families for kind in get_args(family)]
    return bool(faults) and all(fault.kind in kinds for fault in faults)


def _place(call: Call) -> str:
    return f"{call.stage}: {call.fault}"


def _reason(act: Act) -> str:
    return cause.reason if (cause := act.cause()) else ""


@contract(
    "failure.bad-reply",
    "Any reply gives a usable result, or an error that names the reply as the cause.",
    boundary="model -> api",
    behind="prepare",
    causes=(
        "python-error",
        "unusable-result",
        "breaks-the-build",
    ),
    louder={"unusable-result": ("python-error", "breaks-the-build")},
    help=Help(
        harm="crashes",
        tries="The model answers with nothing, with JSON that is cut short, or with the wrong "
        "types.",
        why="Small models do this often, and the user cannot tell that another try would help.",
        fix="Validate the reply, then retry or blame it clearly.",
        causes={"unusable-result": Help(harm="misleads")},
    ),
)
def bad_reply(history: History) -> Iterator[Finding]:
    if not _only_faults(history, BadReply, OddShape):
        return
    culprit: Call | None = None
    for act, calls in jobs(history):
        spoiled = [call for call in calls if call.fault]
        # A reply that was let through can still break the next job.
        culprit = spoiled[-1] if spoiled else culprit
        if culprit is None:
            continue
        place, boundary, job = _place(culprit), BOUNDARIES[type(act.step)], job_name(act)
        aimed = (f for f in history.scenario.script.faults if f.stage == culprit.stage)
        if field := next((f.field for f in aimed if f.kind == culprit.fault), ""):
            place = f"{culprit.stage}: {field}"
        if act.outcome == "timeout":
            yield Unsure(history.obstacle())
            return
        yield Held(place)
        if act.outcome == "failed":
            if act.crashed and is_python_error(_reason(act)):
                seen = f"the {job} failed with Python's own error: {shorten(_reason(act))}"
                yield Broken("python-error", seen, place, boundary)
            elif isinstance(act.step, Build) and not spoiled:
                # The ontology is stored, so no further build of this project can succeed.
                seen = (
                    f"the ontology was accepted, and then the build failed: {shorten(act.detail)}"
                )
                yield Broken("breaks-the-build", seen, place, "ontology -> graph")
            return
        lack = _unusable(history, act, culprit) if spoiled else ""
        admitted = not lack or admits_trouble(history, act)
        if not admitted:
            seen = f"the {job} succeeded, yet {lack}"
            broken = Broken("unusable-result", seen, place, boundary)
            yield unclear(history, seen) if admitted is None else broken
            return


def _unusable(history: History, act: Act, culprit: Call) -> str:
    match act.step:
        case Upload() if not entity_types(act):
            return "the ontology has no named entity type"
        # An empty answer is a fair way to say that a text names nobody.
        case Build() if culprit.fault not in ("empty-object", "empty-list", "missing-field"):
            if history.scenario.script.agents and not node_count(act):
                return "the graph is empty"
        case Prepare() if not personas_of(act):
            return "there is no profile"
        case Report():
            outline = act.data(routes.REPORT).get("outline")
            if outline is not None and not rows(mapping(outline).get("sections")):
                return "the report has no section"
    return ""


@contract(
    "failure.wrapped-reply",
    "A fence, a think block or prose around good JSON does not change the result.",
    boundary="model -> api",
    behind="prepare",
    causes=("result-changed",),
    help=Help(
        harm="misleads",
        tries="The model puts good JSON in a fence, after a think block, or between sentences.",
        why="A good answer that was paid for is dropped, often for defaults and in silence.",
        fix="Take the JSON out of its wrapping before parsing.",
        clues=("json.loads",),
    ),
)
def wrapped_reply(history: History) -> Iterator[Finding]:
    if _only_faults(history, Wrapping):
        yield from _nothing_is_lost(history, "result-changed")


@contract(
    "failure.transient-fault",
    "A brief 429, 5xx or dropped connection loses no work.",
    boundary="model -> api",
    behind="prepare",
    causes=("work-lost",),
    help=Help(
        harm="crashes",
        tries="One or two calls meet a 429, a 5xx or a dropped connection, and then the provider "
        "recovers.",
        why="A long job should not be lost to a second's trouble.",
        fix="Try the call again, at least twice.",
        clues=("retries",),
    ),
)
def transient_fault(history: History) -> Iterator[Finding]:
    faults = history.scenario.script.faults
    stages = [fault.stage for fault in faults]
    overlapping = len(set(stages)) < len(stages) or (None in stages and len(stages) > 1)
    short = all(fault.count and fault.count <= LONGEST_BRIEF_FAULT for fault in faults)
    if _only_faults(history, TransientError) and short and not overlapping:
        yield from _nothing_is_lost(history, "work-lost")


@contract(
    "failure.cut-reply",
    "A reply that is cut short once is asked for again.",
    boundary="model -> api",
    behind="prepare",
    causes=("not-asked-again",),
    help=Help(
        harm="crashes",
        tries="One reply ends early, with `finish_reason` set to `length`.",
        why="Users report jobs that fail on one cut reply, where a second try would do.",
        fix="Ask again when a reply was cut.",
        clues=("finish_reason", "json.loads"),
    ),
)
def cut_reply(history: History) -> Iterator[Finding]:
    faults = history.scenario.script.faults
    if len(faults) == 1 and (faults[0].kind, faults[0].count) == ("cut-short", 1):
        yield from _nothing_is_lost(history, "not-asked-again")


def _nothing_is_lost(history: History, cause: str) -> Iterator[Finding]:
    for act, calls in jobs(history):
        spoiled = {call.stage: call for call in calls if call.fault}
        if not spoiled:
            continue
        boundary = BOUNDARIES[type(act.step)]
        if act.outcome == "timeout":
            yield Unsure(history.obstacle())
        elif act.outcome == "failed":
            # Only a job that ends on the spoiled stage can be said to fail because of it.
            if culprit := spoiled.get(calls[-1].stage):
                seen = f"the {job_name(act)} failed: {shorten(_reason(act))}"
                yield Broken(cause, seen, _place(culprit), boundary, extent=silence(history, act))
        else:
            for stage, call in spoiled.items():
                if lost := what_was_lost(history, act, stage):
                    yield Broken(cause, lost, _place(call), boundary, extent=silence(history, act))
                else:
                    yield Held(_place(call))
