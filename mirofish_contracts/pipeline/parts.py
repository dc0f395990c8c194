"""Splits a history into the parts that contracts judge.

A contract is written for one simulation, and most need one to which nothing untoward happened.
So each simulation's acts become a history of their own, and so does their undisturbed beginning.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from mirofish_contracts.core import steps
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.steps import During, Report, Step, Switch
from mirofish_contracts.core.steps.api import CallRoutes
from mirofish_contracts.core.steps.canaries import Converse, Question, ReadViews
from mirofish_contracts.core.steps.disruptions import Begin, Cancel, DeleteProject, Interrupt

T = TypeVar("T")

_DISRUPTIVE = (
    steps.Stop | steps.KillRunner | steps.Together | Interrupt | Begin | Cancel | DeleteProject
)
_HARMLESS = ReadViews | steps.Interview | CallRoutes
"""In the middle of a job, where their answers may be anything but a crash."""
_SHARED = {"nothing": (), "project": (steps.Upload,), "graph": (steps.Upload, steps.Build)}


class _Span(NamedTuple):
    """One of the scenario's own steps: its act, those inside it, and the calls up to the next."""

    acts: list[Act]
    calls: list[Call]

    @property
    def step(self) -> Step:
        return self.acts[0].step


def parts_to_judge(history: History) -> Iterator[History]:
    """Yields the history of each simulation, and its undisturbed part where that differs."""
    for own in _by_simulation(_without_reworded_calls(history)):
        yield own
        if own.scenario.script.canaries and is_disturbed(own):
            yield _undisturbed_part(own)


def _without_reworded_calls(history: History) -> History:
    """Leaves out each invalid request whose prompt the stack then sent in a valid one.

    Such a stack does that in every scenario, and no scenario would count as undisturbed. The
    valid request takes over the `refusal`.
    """
    answered = {(c.stage, c.prompt) for c in history.calls if not (c.fault or c.agent)}
    refused = (call for call in history.calls if call.refusal)
    rules = {(c.stage, c.prompt): c.refusal for c in refused if (c.stage, c.prompt) in answered}
    if not rules:
        return history
    calls = [
        call.model_copy(update={"refusal": rule}) if rule else call
        for call in history.calls
        if not ((rule := rules.get((call.stage, call.prompt))) and call.refusal)
    ]
    return history.model_copy(update={"calls": calls})


def is_disturbed(history: History) -> bool:
    """Whether a fault was planned, or a step got in the way of a job or a run."""
    spans = _spans(history)
    return any(
        isinstance(span.step, During | steps.SetFaults) or _disrupts(span, spans[:index])
        for index, span in enumerate(spans)
    )


def was_answered_later(history: History, failed: Call) -> bool:
    """Whether the stack made a call again that had got an error, and then got its answer."""

    def request(call: Call) -> object:
        return call.stage, call.prompt, call.agent, call.turn, call.tokens

    later = (call for call in history.calls if call.at > failed.at and not call.fault)
    return failed.status != 200 and any(request(call) == request(failed) for call in later)


def _spans(history: History) -> list[_Span]:
    spans: list[_Span] = []
    for act in history.acts:
        if spans and act.began < spans[-1].acts[0].ended:
            spans[-1].acts.append(act)
        else:
            spans.append(_Span([act], []))
    ends = [*(span.acts[0].began for span in spans[1:]), math.inf]
    for span, end in zip(spans, ends, strict=False):
        span.calls.extend(call for call in history.calls if span.acts[0].began <= call.at < end)
    return spans


def _joined(history: History, spans: list[_Span], planned: Iterable[Step]) -> History:
    return history.model_copy(
        update={
            "scenario": history.scenario.model_copy(update={"steps": tuple(planned)}),
            "acts": [act for span in spans for act in span.acts],
            "calls": [call for span in spans for call in span.calls],
        }
    )


def _by_simulation(history: History) -> list[History]:
    if not history.scenario.has(Switch):
        return [history]
    planned = split_by_simulation(history.scenario.steps, lambda step: step)
    played = split_by_simulation(_spans(history), lambda span: span.step)
    return [_joined(history, spans, planned[number]) for number, spans in played.items()]


def split_by_simulation(items: Iterable[T], step_of: Callable[[T], Step]) -> dict[int, list[T]]:
    """Sorts the items by simulation. Each also gets those that made what it shares."""
    by_number: dict[int, list[T]] = {0: []}
    own = by_number[0]
    for item in items:
        if isinstance(step := step_of(item), Switch):
            parent = by_number.get(step.parent, [])
            shared = [each for each in parent if step_of(each).has(_SHARED[step.shares])]
            own = by_number.setdefault(step.to, shared)
        else:
            own.append(item)
    return by_number


def _disrupts(span: _Span, earlier: list[_Span]) -> bool:
    step = span.step
    if isinstance(step, During) and not all(isinstance(each, _HARMLESS) for each in step.steps):
        return True
    if step.has(steps.Start | steps.CrashBackend):
        return bool(span.acts[0].runners_before) or step.has(_DISRUPTIVE)
    if step.has(steps.PrepareAgain) and any(each.step.has(steps.Start) for each in earlier):
        return True  # The run's agents are no longer those of the configuration.
    return step.has(_DISRUPTIVE)


def _undisturbed_part(history: History) -> History:
    """The acts up to the first disturbance, without the faults that retries made up for.

    A report or a conversation that met a fault is left out, since nothing else depends on it.
    """
    spans, kept = _spans(history), list[_Span]()
    unreliable: tuple[type[Step], ...] = ()
    for index, span in enumerate(spans):
        if _disrupts(span, spans[:index]):
            break
        calls = [c for c in span.calls if not (c.fault and was_answered_later(history, c))]
        acts = span.acts
        if isinstance(span.step, During) and acts[1:]:
            acts = [acts[1], *(act for act in acts[2:] if not isinstance(act.step, _HARMLESS))]
        step = acts[0].step
        if any(call.fault for call in calls):
            if not isinstance(step, Report | Converse | Question | steps.Interview):
                break
            # Views and chats may rightly use the failed report, or an earlier one.
            unreliable = (Converse, ReadViews) if isinstance(step, Report) else unreliable
        elif not isinstance(step, (steps.SetFaults, *unreliable)):
            kept.append(_Span(acts, calls))
            unreliable = unreliable[:1] if isinstance(step, Report) else unreliable
    return _joined(history, kept, (span.step for span in kept))
