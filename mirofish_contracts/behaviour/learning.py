"""Derives a history's claims: what arrives where, which fields exist, and which steps succeed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from mirofish_contracts.behaviour import answers, arrivals, pages
from mirofish_contracts.behaviour.arrivals import (
    Found,
    Planted,
    Sighting,
    by_kind,
    in_prose,
    sighting,
    words_in,
)
from mirofish_contracts.behaviour.outputs import StepOutput, outputs_of, short_hash
from mirofish_contracts.behaviour.stable import Names
from mirofish_contracts.core import claims
from mirofish_contracts.core.claims import Claims
from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.steps import AwaitEnd, Step
from mirofish_contracts.core.steps.api import CallRoutes, Request
from mirofish_contracts.core.steps.browser import Walk
from mirofish_contracts.pipeline.canaries import canaries_in

_ABOUT_ONE_AGENT = ("profile", "agent", "interview")


def claims_of(history: History) -> Claims:
    names = Names(history)
    debuts = [w for c in history.calls_at("extraction") for w in {*canaries_in(c.prompt, "debut")}]
    layout = {claims.LAYOUT: f"#{short_hash([sorted(debuts), sorted(names.residents.items())])}"}
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    outputs = list(outputs_of(history, names))
    # The steps that lead up to a scenario's subject are learned in the whole run.
    subjects = _subjects(history.scenario.steps)
    for step in outputs:
        places = _places(history, step, names, outputs)
        is_lead_up = subjects and step.act.step not in subjects
        for place, pairs in islice(places, 1 if is_lead_up else None):
            for aspect, claim in pairs:
                if claim and claim not in found[place][aspect]:
                    found[place][aspect].append(claim)
    # Redacted here, since the gate compares them with a baseline that came from a redacted report.
    joined = {
        redact(place): {
            redact(k): redact(claims.AND.join(v)) for k, v in sorted(aspects.items()) if v
        }
        for place, aspects in found.items()
    }
    return {claims.SCENARIO: layout} | joined


def _subjects(steps: Sequence[Step]) -> list[Step]:
    """The walks, the requests, the calls of a fork's own routes, and a run that comes last."""
    return [
        step
        for step in steps
        if isinstance(step, Walk | Request)
        or (isinstance(step, CallRoutes) and step.own)
        or (isinstance(step, AwaitEnd) and step is steps[-1])
    ]


def _places(
    history: History, step: StepOutput, names: Names, outputs: list[StepOutput]
) -> Iterator[tuple[str, Iterable[tuple[str, str]]]]:
    act, is_request = step.act, isinstance(step.act.step, Request)
    planted = {} if is_request else _planted(history, act.ended, names)
    outcome = claims.SUCCEEDS if act.outcome == "done" else answers.failure(act.detail, names)
    if isinstance(act.step, Walk) and (screens := step.screens):
        page = f"the {act.step.page} page"
        yield page, [(claims.OUTCOME, outcome), *pages.claims_of(screens, planted, names, outputs)]
        return
    if not is_request:
        yield step.label, [(claims.OUTCOME, outcome)]
    for stage, calls in step.calls.items() if not step.has_random_prompts else ():
        yield f"{step.label}: {stage} prompts", _of_prompts(stage, calls, planted, names)
    for place, answer in step.answers.items():
        others = step.answers.values()
        yield (
            f"{step.label}: {place}",
            answers.claims_of(answer, others, planted, is_shape=is_request),
        )


def _planted(history: History, until: float, names: Names) -> Planted:
    """The canaries that the user or the model has written by then."""
    scenario = history.scenario
    written = [scenario.request, *(each.text for each in scenario.documents)]
    written += [call.reply for call in history.calls if call.at <= until]
    written += [str(each.sent) for each in history.exchanges() if each.at <= until]
    words = [*canaries_in(written), *(f"Resident{each}" for each in range(scenario.script.agents))]
    return {k: {each.numbers for each in v} for k, v in by_kind(map(sighting, words)).items()}


def _of_prompts(stage: str, calls: list[Call], planted: Planted, names: Names) -> Found:
    texts = [by_kind(_in_prompt(stage, call, names)) for call in calls]
    for kind in sorted({kind for text in texts for kind in text}):
        seen = [text.get(kind, []) for text in texts]
        everywhere = [each for text in seen for each in text]
        aspect = everywhere[0].traits.noun
        # A mention is written twice, and a chunk may end between the two.
        if kind == "debut":
            continue
        # An agent's feed and memory hold whatever the others did first.
        if stage in ("agent", "interview") and kind in ("post", "opening", arrivals.RESIDENT):
            yield aspect, claims.ARRIVES if kind == "post" or stage == "agent" else ""
            continue
        yield aspect, claims.ARRIVES
        yield aspect, arrivals.amount(everywhere, planted.get(kind, ()), exact=False)
        if stage != "embedding" and kind != arrivals.RESIDENT:
            # What is in one chunk depends on the size of a chunk.
            is_in_all = all(seen) and kind != "line"
            yield aspect, "in every call" if is_in_all else ""
            yield aspect, arrivals.times(seen)
            yield aspect, arrivals.order(seen)
            yield aspect, arrivals.ownership(everywhere)


def _in_prompt(stage: str, call: Call, names: Names) -> list[Sighting]:
    words = words_in(names.stable(call.prompt)) if call.prompt else call.words
    if stage not in _ABOUT_ONE_AGENT:
        return in_prose(words)
    owner = first_entity_number(call.description or call.prompt)
    return [sighting(word, owner) for word in words]
