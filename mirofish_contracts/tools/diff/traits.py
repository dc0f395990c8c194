"""What the stack did at each step of a history, without ids, times and free ordering."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from mirofish_contracts.core import steps
from mirofish_contracts.core.history import Act, Call, Exchange, History
from mirofish_contracts.core.markers import other_markers_in
from mirofish_contracts.core.steps import AwaitEnd, Prepare, Start
from mirofish_contracts.core.steps.api import Request, Seed
from mirofish_contracts.core.steps.canaries import Converse, Neighbour, Question, ReadViews
from mirofish_contracts.pipeline import routes

Traits = dict[str, dict[str, Hashable]]
"""Values by subject (a request, or a stage's calls), and then by aspect (such as a field)."""
CALLS, TOKENS, WORDS = "calls", "tokens", "words"
NEWLINE = "\\n"
"""As JSON escapes it."""

# After any other step, such as a stop or a crash, timing decides what the stack does.
_DETERMINISTIC = (
    *(steps.Upload, steps.Build, Prepare, Start, AwaitEnd, steps.Interview, steps.Close),
    *(steps.Report, steps.Chat, Converse, Question, ReadViews, Neighbour, Seed, Request),
)
_TIME_FIELD = re.compile(r"(_at|_?time|timestamp|_seconds|elapsed|duration|_ms|_date|\bpid|_pid)$")
# Posts and likes are numbered by who acted first. Agents keep their numbers.
_ROW_NUMBER = re.compile(r"(?<!agent)(?<!user)_id$")
_PLACEHOLDERS = tuple(
    (re.compile(pattern, re.IGNORECASE), placeholder)
    for pattern, placeholder in (
        (r"resident\d+mfc[0-9a-f]{0,10}(_\d+)?", "Resident"),
        (r"mfc[0-9a-f]{1,10}", "MARKER"),
        (r"zq([a-z]+)[\dx]+z", r"planted-\1"),
        (r"post\d+by\d+x", "POST"),
        (r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?(\.\d+)?(Z|[+-]\d\d:\d\d)?)?", "TIME"),
        (r"\b\d\d:\d\d:\d\d\b", "TIME"),
        (r"(?<![0-9a-z])[0-9a-f]{8,}(-[0-9a-f]{4,})*(?![0-9a-z])", "ID"),
        (r"127\.0\.0\.1:\d+", "ADDRESS"),
        (r'", line \d+', '", line N'),
    )
)


class Trait(NamedTuple):
    subject: str
    aspect: str

    @property
    def field(self) -> str:
        """Its name across routes. A generic name, such as `status`, stays tied to its route."""
        name = self.aspect.rpartition(".")[2]
        is_local = "." not in self.aspect or name in ("status", "count", "content", "name")
        return f"{self.without_request.subject} {self.aspect}" if is_local else name

    @property
    def without_request(self) -> "Trait":
        return Trait(self.subject.partition("\n")[0], self.aspect)


def traits_in(history: History) -> Iterator[tuple[str, Traits]]:
    """Yields for each repeatable step a digest of the input up to it, and what the stack did."""
    scenario, script = history.scenario, history.scenario.script
    digest = hashlib.sha256(scenario.model_dump_json(exclude={"steps", "cold", "alone"}).encode())
    # A cap on the agents of a round, a fault in a run and a window leave things to chance.
    time_config = script.replies.get("time-config", {})
    has_random_run = script.faults or script.window or "agents_per_hour_max" in time_config
    has_run = is_running = has_templates = False
    for act in history.acts if not history.harness_error else ():
        if not isinstance(act.step, _DETERMINISTIC) or act.outcome in ("timeout", "skipped"):
            return
        if (is_running and not isinstance(act.step, AwaitEnd)) or (has_run and has_random_run):
            return
        is_running = isinstance(act.step, Start)
        has_run |= is_running
        digest.update(act.step.model_dump_json().encode())
        if isinstance(act.step, Neighbour | Seed):
            continue
        has_templates |= isinstance(act.step, Prepare) and not act.step.use_llm_for_profiles
        is_random = has_templates or any(c.fault and c.at <= act.ended for c in history.calls)
        # Templates and fallbacks are often random, and a generated request may meet anything.
        status_only = is_random or is_running or isinstance(act.step, Request)
        traits = _answers(history, act, status_only=status_only)
        if not (is_running or isinstance(act.step, Request)):
            traits |= _calls(history, act, count_only=is_random, has_run=has_run)
        yield digest.hexdigest(), traits


def _normalised(text: str) -> str:
    for pattern, placeholder in _PLACEHOLDERS:
        text = pattern.sub(placeholder, text)
    return text


def _answers(history: History, act: Act, *, status_only: bool) -> Traits:
    traits: Traits = {}
    for answer in act.exchanges[:1] if isinstance(act.step, Request) else act.exchanges:
        if not answer.retried and answer.status:
            asked = _normalised(json.dumps(answer.sent, sort_keys=True, default=str))
            traits[f"{answer.route}\n{asked}"] = _of_answer(history, answer, status_only)
    return {subject: aspects for subject, aspects in traits.items() if aspects}


def _of_answer(history: History, answer: Exchange, status_only: bool) -> dict[str, Hashable]:
    aspects: dict[str, Hashable] = {"the HTTP status": answer.status}
    # Whether the environment is up yet depends on the moment of the poll.
    if status_only or answer.route == routes.ENVIRONMENT:
        return aspects | {"data.status": (history.state(answer),)}
    # A list may hold other scenarios' rows.
    is_listing = answer.route in (routes.PROJECTS, routes.HISTORY)
    if is_listing or other_markers_in(str(answer.body), history.marker):
        return {}
    limit = answer.sent.get("limit") if isinstance(answer.sent, dict) else None
    is_a_page = isinstance(limit, int) and limit < 10
    values: dict[str, list[str]] = defaultdict(list)
    for path, value in _leaves(answer.body, ""):
        # Which rows are on a page depends on who acted first.
        if not (is_a_page and "[]." in path):
            values[path or "the body"].append(value)
    return aspects | {path: tuple(sorted(found)) for path, found in values.items()}


def _leaves(node: Any, path: str) -> Iterator[tuple[str, str]]:
    """Yields the path and a stable description of every value in a JSON document."""
    if isinstance(node, dict):
        yield path, "an object"
        for key, value in node.items():
            if not _TIME_FIELD.search(key):
                yield from _leaves(value, f"{path}.{_normalised(key)}".lstrip("."))
    elif isinstance(node, list):
        yield path, f"a list of {len(node)}"
        for value in node:
            yield from _leaves(value, f"{path}[]")
    elif isinstance(node, int) and _ROW_NUMBER.search(path):
        yield path, "a row's number"
    else:
        lines = _normalised(json.dumps(node, ensure_ascii=False)).strip('"').split(NEWLINE)
        text = NEWLINE.join(sorted(lines))
        yield path, f'"{text}"' if isinstance(node, str) else text


def _calls(history: History, act: Act, *, count_only: bool, has_run: bool) -> Traits:
    # Agents begin to call as soon as the run is started.
    starts = [each.began for each in history.acts_of(Start) if each.began < act.began]
    began = starts[-1] if isinstance(act.step, AwaitEnd) and starts else act.began
    by_stage: dict[str, list[Call]] = defaultdict(list)
    for call in history.calls:
        # Embeddings are cached across scenarios, and graph memory is written in the background.
        in_background = has_run and call.stage in ("extraction", "relations", "resolution")
        if began <= call.at <= act.ended and call.stage != "embedding" and not in_background:
            by_stage[call.stage].append(call)
    return {f"{stage} calls": _of_calls(calls, count_only) for stage, calls in by_stage.items()}


def _of_calls(calls: list[Call], count_only: bool) -> dict[str, Hashable]:
    if count_only:
        return {CALLS: len(calls)}
    aspects: dict[str, Hashable] = {CALLS: len(calls), TOKENS: sum(call.tokens for call in calls)}
    texts = set(map(_stable_prompt, calls))
    # Canaries and markers are left out, since an excerpt may cut them anywhere.
    words = (word for text in texts for word in re.findall(r"[\w-]+", _normalised(text)))
    aspects[WORDS] = frozenset(word for word in words if not re.match("zq|mf|Resid", word))
    for name in {name for call in calls for name in call.options}:
        given = {json.dumps(call.options.get(name), sort_keys=True) for call in calls}
        aspects[f"the request's {name}"] = tuple(sorted(given))
    return aspects


def _stable_prompt(call: Call) -> str:
    """Returns the prompt, without an interviewed agent's memory, which depends on its feed."""
    if call.stage == "interview":
        question = call.prompt.rstrip().rpartition("\n")[2]
        return f"{call.description} {question}"
    return call.prompt or call.description
