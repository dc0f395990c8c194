"""Reduces each step's output to traits: collections that two runs can be compared by."""

import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

from mirofish_contracts.behaviour.arrivals import words_in
from mirofish_contracts.behaviour.outputs import Answer, StepOutput, outputs_of
from mirofish_contracts.behaviour.stable import Names
from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.observations import Screens
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.core.steps.browser import Walk
from mirofish_contracts.pipeline.canaries import TYPED, canaries_in, parts_of
from mirofish_contracts.tools.diff.sentences import sentences_in

Form = Literal["status", "fields", "rows", "content", "values", "wording", "amount", "size"]
"""In the order in which one explains another."""


class Trait(NamedTuple):
    place: str
    """A route with its parameters, a stage's calls, or a page."""
    form: Form
    field: str = ""

    @property
    def is_of_an_answer(self) -> bool:
        return " /" in self.place


Traits = dict[Trait, Counter[Hashable]]
"""For `values`, the items are pairs of a row's name and a value."""


class Step(NamedTuple):
    scenario: int
    position: int
    numbering: Hashable
    """Which resident is which agent."""
    traits: Traits


# A log's lines depend on timing, and a script's source is in the change itself.
_NOT_COMPARED = re.compile(r"console-log|/script/")
_SHORT_ID = re.compile(r"\b[A-Za-z]+_[0-9A-Fa-f]{4,}\b")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_VARIES = re.compile(r"TIME|\d ?(m?s|k)\b|PID|\d{3}")
_LONGEST_VALUE = 60


def steps_in(history: History) -> Iterator[tuple[str, Step]]:
    """Yields each repeatable step, with a digest of the input up to it."""
    names, scenario = Names(history), history.scenario
    texts = [scenario.request, *(each.text for each in scenario.documents)]
    identity = zlib.crc32(scenario.key().encode(errors="replace"))
    planted = " ".join(sentences_in(" ".join(texts).replace("{marker}", "MARKER")))
    for position, output in enumerate(outputs_of(history, names)):
        traits: Traits = defaultdict(Counter)
        for stage, calls in output.calls.items():
            _of_calls(traits, stage, calls, names, planted, output)
        for place, answer in output.answers.items():
            _of_answer(traits, place, answer)
        if isinstance(output.act.step, Walk) and (screens := output.screens):
            _of_page(traits, f"the {output.act.step.page} page", screens, names)
        numbering = tuple(sorted(names.residents.items()))
        yield output.digest, Step(identity, position, numbering, traits)


def _of_answer(traits: Traits, place: str, answer: Answer) -> None:
    traits[Trait(place, "status")][answer.exchange.status] = 1
    if answer.status_only or not answer.exchange.accepted or _NOT_COMPARED.search(place):
        return
    table, step = answer.table, answer.act.step
    # The API's scenarios have changed their fixtures in many ways by then.
    is_shape = isinstance(step, Request) and not step.guessed
    for field, names in table.rows.items() if not is_shape else ():
        traits[Trait(place, "rows", field)].update([""] * len(names) if answer.is_a_page else names)
    for field, value, row, is_random, _ in table.cells:
        if answer.is_a_page and "[]" in field:
            continue
        traits[Trait(place, "fields")][field] = 1
        if is_random or is_shape:
            continue
        is_prose = isinstance(value, str) and (len(value) > _LONGEST_VALUE or canaries_in(value))
        if is_prose:
            traits[Trait(place, "content", field)].update((row.name, w) for w in canaries_in(value))
            traits[Trait(place, "wording", field)] |= Counter(sentences_in(value))
        else:
            traits[Trait(place, "values", field)][
                row.name, json.dumps(value, ensure_ascii=False)
            ] += 1


def _of_calls(
    traits: Traits, stage: str, calls: list[Call], names: Names, planted: str, output: StepOutput
) -> None:
    # Embeddings are cached across scenarios.
    if stage == "embedding":
        return
    place = f"{stage} calls"
    traits[Trait(place, "amount", "calls")][len(calls)] = 1
    if output.has_random_prompts:
        return
    if stage not in ("agent", "interview"):
        traits[Trait(place, "size", "tokens")][sum(call.tokens for call in calls)] = 1
    for text in {names.stable(_without_memory(call)) for call in calls}:
        traits[Trait(place, "content")] |= Counter(("", word) for word in set(canaries_in(text)))
        # A chunk may cut the documents anywhere, and `content` follows those.
        own = (each for each in sentences_in(text) if not _is_document_text(each, planted))
        traits[Trait(place, "wording")] |= Counter(own)
    for name in {name for call in calls for name in call.options}:
        given = {json.dumps(call.options.get(name), sort_keys=True) for call in calls}
        traits[Trait(place, "values", f"the request's {name}")].update(("", each) for each in given)


def _is_document_text(sentence: str, planted: str) -> bool:
    return sentence in planted or bool(
        re.search(r"<line>|<mention>|<debut>|zq\w*|\d+x\d+z|\bmf\b", sentence)
    )


def _without_memory(call: Call) -> str:
    """Returns the prompt, without an interviewed agent's memory, which depends on its feed."""
    if call.stage == "interview":
        question = call.prompt.rstrip().rpartition("\n")[2]
        return f"{call.description}\n{question}"
    return call.prompt or call.description


def _without_measures(line: str) -> str:
    """Removes the numbers of a line that tells of a duration, a size or a process."""
    line = _SHORT_ID.sub("ID", line)
    return _NUMBER.sub("N", line) if _VARIES.search(line) else line


def _of_page(traits: Traits, place: str, walk: Screens, names: Names) -> None:
    """Which screens a walk has depends on the page's controls, so they are taken together."""
    traits[Trait(place, "status")].update(walk.errors or ["no script error"])
    for screen in walk.screens:
        words = (word for line in screen.lines for word in words_in(line) if word[0] == "z")
        shown = {("", word) for word in words if parts_of(word)[1][-1] < TYPED}
        traits[Trait(place, "content")] |= Counter(shown)
        lines = (
            _without_measures(each)
            for line in screen.lines
            for each in sentences_in(names.stable(line))
        )
        traits[Trait(place, "wording")] |= Counter({*lines})
        for request in screen.requests:
            fields = sorted(request.sent) if isinstance(request.sent, dict) else []
            sent = [request.route, *(f"{request.route} with {each}" for each in fields)]
            traits[Trait(place, "fields")] |= Counter(f"a request {each}" for each in sent)
