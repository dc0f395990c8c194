"""The `failure` contracts about replies that are malformed, wrapped, doubled or cut short."""

import re
from collections.abc import Iterator

from contracts.support.disclosure import unless_admitted
from contracts.support.faulty_jobs import (
    check_faulty_stages,
    has_only_faults,
    reason_of,
)
from contracts.support.jobs import (
    BOUNDARIES,
    job_name,
    jobs,
    planned_faults,
    what_was_lost,
    why_unusable,
)
from mirofish_contracts.core import script
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.outcomes import is_python_error

# The JSON parser's own words, with nothing before them that names the reply.
_PARSER_ERROR = re.compile(r"(Extra data|Expecting [^:]+): line \d+ column \d+")


@contract(
    "failure.bad-reply",
    "Any reply gives a usable result, or an error that names the reply as the cause.",
    boundary="model -> api",
    behind="prepare",
    causes=("python-error", "unusable-result", "breaks-the-build"),
    louder={"unusable-result": ("python-error", "breaks-the-build")},
    help=Help(
        harm="crashes",
        tries="The model answers with nothing, with truncated JSON, or with the wrong types.",
        why="Small models do this often, and the user cannot tell that another try would help.",
        fix="Validate the reply, and then retry or name it as the cause.",
        causes={"unusable-result": Help(harm="misleads")},
        input="occasional",
    ),
)
def bad_reply(history: History) -> Iterator[Finding]:
    if not has_only_faults(history, script.BadReply, script.OddShape):
        return
    faulty: list[Call] = []
    for act, calls in jobs(history):
        own_faulty = [call for call in calls if call.fault]
        # A bad reply that one job let through can still break the next.
        if not (faulty := own_faulty or faulty):
            continue
        call, boundary, job = faulty[-1], BOUNDARIES[type(act.step)], job_name(act)
        aimed = (f for f in planned_faults(history) if f.stage == call.stage)
        field = next((fault.field for fault in aimed if fault.kind == call.fault), "")
        place = f"{call.stage}: {field or call.fault}"
        if act.outcome == "timeout":
            yield Unsure(history.obstacle())
            return
        yield Held(place)
        if act.outcome == "failed":
            if act.crashed and is_python_error(reason_of(act)):
                seen = f"the {job} failed with a raw Python error: {shorten(reason_of(act))}"
                yield Broken("python-error", seen, place, boundary)
            elif job == "build" and not own_faulty:
                # The ontology is stored, so no further build of this project can succeed.
                seen = f"the ontology was accepted, and the build failed: {shorten(act.detail)}"
                yield Broken("breaks-the-build", seen, place, "ontology -> graph")
            return
        if own_faulty and (lack := why_unusable(history, act, call)):
            broken = Broken("unusable-result", f"the {job} succeeded, yet {lack}", place, boundary)
            if not isinstance(finding := unless_admitted(history, broken, act), Held):
                yield finding
                return


@contract(
    "failure.wrapped-reply",
    "A code fence, a think block or prose around good JSON does not change the result.",
    boundary="model -> api",
    behind="prepare",
    causes=("result-changed",),
    help=Help(
        harm="misleads",
        tries="The model puts good JSON in a fence, after a think block, or between sentences.",
        why="A good answer that was paid for is dropped, and often silently replaced by defaults.",
        fix="Extract the JSON before parsing it.",
        input="occasional",
    ),
)
def wrapped_reply(history: History) -> Iterator[Finding]:
    if has_only_faults(history, script.Wrapping):
        yield from check_faulty_stages(history, "result-changed")


@contract(
    "failure.two-objects",
    "Of two JSON objects in one reply the first is used, or the reply is named as the cause.",
    boundary="model -> api",
    behind="prepare",
    causes=("answer-dropped", "python-error"),
    louder={"answer-dropped": ("python-error",)},
    help=Help(
        harm="misleads",
        tries="The model repeats its JSON, adds another object, or writes two fenced blocks.",
        why="A good answer is silently replaced by defaults, or by the object that follows it.",
        fix="Parse the first object, or say that the reply was unusable.",
        causes={"python-error": Help(harm="crashes")},
        input="occasional",
    ),
)
def two_objects(history: History) -> Iterator[Finding]:
    if not has_only_faults(history, script.TwoObjects):
        return
    for act, calls in jobs(history):
        job, boundary, reason = job_name(act), BOUNDARIES[type(act.step)], reason_of(act)
        for stage, fault in {call.stage: call.fault for call in calls if call.fault}.items():
            place = f"{stage}: {fault}"
            if act.outcome == "timeout":
                yield Unsure(history.obstacle())
            elif act.outcome != "failed":
                lost = what_was_lost(history, act, stage)
                broken = Broken(
                    "answer-dropped", f"the {job} succeeded, yet {lost}", place, boundary
                )
                yield unless_admitted(history, broken, act) if lost else Held(place)
            elif stage != calls[-1].stage:
                continue  # A job's failure is blamed only on the stage that it ended in.
            elif (act.crashed and is_python_error(reason)) or _PARSER_ERROR.match(reason):
                seen = f"the {job} failed with a raw Python error: {shorten(reason)}"
                yield Broken("python-error", seen, place, boundary)
            else:
                yield Held(place)


@contract(
    "failure.cut-reply",
    "A reply that is cut short once is requested again.",
    boundary="model -> api",
    behind="prepare",
    causes=("not-asked-again",),
    help=Help(
        harm="crashes",
        tries="One reply ends early, with `finish_reason` set to `length`.",
        why="Users report jobs that fail on one cut reply, where a second try would succeed.",
        fix="Ask again when a reply was cut.",
        input="occasional",
    ),
)
def cut_reply(history: History) -> Iterator[Finding]:
    if [(f.kind, f.count) for f in planned_faults(history)] == [("cut-short", 1)]:
        yield from check_faulty_stages(history, "not-asked-again")
