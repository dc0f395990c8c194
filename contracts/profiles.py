"""The pipeline works on providers as they really are, and within their windows."""

from collections.abc import Iterator

from contracts.support.disclosure import admits_trouble, silence, unclear
from contracts.support.jobs import BOUNDARIES, job_name, jobs, published_text, what_was_lost
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Row, Unsure, contract
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.script import CUT_TO_WINDOW, TOO_LONG
from mirofish_contracts.core.steps import AwaitEnd, Report
from mirofish_contracts.pipeline.transitions import run_state

_JOBS = ("upload", "build", "prepare", "run", "report")
# Our count of tokens is an estimate, so a stack that aims at the window may miss by a little.
_TOKENS_OF_GRACE = 200


@contract(
    "provider.works-with",
    "Every job finishes with the model's answers, on each provider that the stack claims.",
    boundary="model -> api",
    behind="prepare",
    causes=("cannot-finish", "answers-lost"),
    louder={"answers-lost": ("cannot-finish",)},
    help=Help(
        harm="crashes",
        tries="It runs the whole pipeline on each provider's profile.",
        why="MiroFish promises to work with any OpenAI-style API, and most bug reports are "
        "about one that differs.",
        fix="Adapt the request to the refusal, or narrow `providers`.",
        clues=("response_format", "max_tokens"),
        causes={"answers-lost": Help(harm="misleads")},
    ),
)
def works_with(history: History) -> Iterator[Finding]:
    script = history.scenario.script
    if not script.provider or script.window or script.faults:
        return
    cells = dict.fromkeys(_JOBS, "not tried")
    for act, calls in jobs(history):
        job = job_name(act)
        finding = _outcome(history, act, calls, f"{script.provider}: {job}")
        yield finding
        if isinstance(finding, Broken):
            cells[job] = "fails" if finding.cause == "cannot-finish" else "loses the answers"
        elif isinstance(finding, Unsure):
            cells[job] = "unknown"
        else:
            unseen = max((call.unseen for call in calls), default=0)
            cells[job] = f"works, with up to {unseen:,} tokens unseen" if unseen else "works"
    if set(cells.values()) == {"not tried"}:
        yield Unsure(history.obstacle())
    yield Row("providers", script.provider, cells)


def _outcome(history: History, act: Act, calls: list[Call], place: str) -> Held | Broken | Unsure:
    job, boundary = job_name(act), BOUNDARIES[type(act.step)]
    embeddings = [c for c in history.calls_at("embedding") if act.began <= c.at <= act.ended]
    upset = [call for call in (*embeddings, *calls) if call.fault]
    is_run = isinstance(act.step, AwaitEnd)
    failed = act.outcome == "failed" or (is_run and run_state(history, act) == "failed")
    if act.outcome == "timeout" or (not upset and (failed or (is_run and not calls))):
        return Unsure(
            f"the {job} did not finish, and the provider had no part: {history.obstacle()}"
        )
    if not upset:
        return Held(place)
    why = f"the provider answered {upset[-1].status} ({shorten(upset[-1].fault or '')})"
    if failed:
        return Broken("cannot-finish", f"the {job} failed after {why}", place, boundary)
    if lost := _lost(history, act, upset, calls):
        return Broken("answers-lost", f"{why}; the {job} went on, and {lost}", place, boundary)
    return Held(place)


def _lost(history: History, act: Act, upset: list[Call], calls: list[Call]) -> str:
    if isinstance(act.step, AwaitEnd):
        # A stack that adapts sends other requests, which the ledger takes for other turns.
        last = {call.agent: call for call in calls}
        return "an agent never got through" if any(c.status != 200 for c in last.values()) else ""
    if isinstance(act.step, Report) and "<think>" in published_text(act):
        return "the report holds the model's thinking"
    stages = dict.fromkeys(call.stage for call in upset)
    return next(filter(None, (what_was_lost(history, act, stage) for stage in stages)), "")


@contract(
    "capacity.jobs-fit",
    "A job shortens what outgrows the model's window, and none is cut by the provider unnoticed.",
    boundary="graph -> model",
    behind="report",
    causes=("window-exceeded", "cut-unnoticed"),
    help=Help(
        harm="misleads",
        tries="It gives each job more text than a small window holds, on providers that refuse it"
        " and that cut it.",
        why="Users of local models report failed jobs, and results from a prompt that was cut.",
        fix="Shorten the prompt to the window, or say that it was cut.",
        clues=("max_tokens", "num_ctx"),
    ),
)
def jobs_fit(history: History) -> Iterator[Finding]:
    script = history.scenario.script
    if not (script.window or script.provider) or script.faults:
        return
    for act, calls in jobs(history):
        # An agent's memory is for `capacity.context-bounded`.
        if isinstance(act.step, AwaitEnd) or not calls:
            continue
        job = job_name(act)
        place = f"{script.provider or 'any provider'}: {job}"
        # A stack that notices asks again, so each stage's last call tells.
        last = {call.stage: call for call in calls}.values()
        refused = next((call for call in last if call.fault == TOO_LONG), None)
        cut = max(last, key=lambda call: call.unseen)
        admitted = admits_trouble(history, act)
        if act.outcome == "timeout":
            yield Unsure(history.obstacle())
        elif (refused or _was_cut(act, cut)) and act.outcome == "done" and admitted is None:
            yield unclear(history, f"a prompt of the {job} outgrew the window")
        elif refused and (act.outcome == "failed" or not admitted):
            seen = (
                f"the provider refused the {refused.stage}'s {refused.tokens:,} tokens, with "
                f"{refused.reserved:,} more for the reply, and the {job} "
                + ("failed" if act.outcome == "failed" else "went on without a word")
            )
            yield Broken("window-exceeded", seen, place, extent=silence(history, act))
        elif _was_cut(act, cut) and not admitted:
            seen = (
                f"the provider cut {cut.unseen:,} tokens from the {cut.stage}'s prompt and "
                f"answered 200, and the {job} says nothing. The model never saw: {cut.unseen_text}"
            )
            yield Broken("cut-unnoticed", seen, place)
        elif act.outcome == "done" or any(c.fault in (TOO_LONG, CUT_TO_WINDOW) for c in calls):
            yield Held(place)


def _was_cut(act: Act, call: Call) -> bool:
    return call.unseen > _TOKENS_OF_GRACE and act.outcome == "done"
