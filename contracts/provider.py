"""The stack sends requests that providers accept, and works with providers as they really are."""

from collections.abc import Iterator

from contracts.support.jobs import BOUNDARIES, job_name, jobs, published_text, what_was_lost
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Row, Unsure, contract
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.script import REASONING_WORD, SECOND_CALL_WORD
from mirofish_contracts.core.steps import AwaitEnd, Report
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import agent_calls, run_state

_PHASES = ("upload", "build", "prepare", "run", "report")


@contract(
    "provider.requests-valid",
    "The provider rejects no request as malformed.",
    boundary="runner -> model",
    causes=("tool-order", "json-unasked", "no-model", "no-messages"),
    must_reach=("agent",),
    help=Help(
        harm="crashes",
        tries="The scripted provider checks every request by the rules that real ones apply.",
        why="A real provider answers 400, and the turn or the job is lost.",
        fix="Correct the request as the provider's error says.",
    ),
)
def requests_valid(history: History) -> Iterator[Finding]:
    # The stack may pass invalid generated input on. `api.rejects-invalid` judges that.
    if history.act(Request):
        return
    for stage in dict.fromkeys(call.stage for call in history.calls):
        calls = history.calls_at(stage)
        yield Held(stage)
        for rule in dict.fromkeys(filter(None, (call.refusal for call in calls))):
            refused = [call for call in calls if call.refusal == rule]
            seen = f"the provider refused {len(refused)} of {len(calls)} {stage} calls"
            why = refused[0].fault or f"they broke its rule {rule}, and had to be sent again"
            yield Broken(rule, f"{seen}: {why}", stage)


@contract(
    "provider.calls-answered",
    "Two tool calls in one of an agent's replies are both answered.",
    boundary="model -> runner",
    behind="run",
    causes=("left-unanswered", "dropped"),
    help=Help(
        harm="crashes",
        tries="An agent's reply holds two tool calls.",
        why="Users report runs in which the provider refuses every later turn of that agent.",
        fix="Answer each tool call before the next request.",
        steps=("await-end",),
        input="occasional",
    ),
)
def calls_answered(history: History) -> Iterator[Finding]:
    if all(fault.kind != "two-calls" for fault in history.scenario.script.faults):
        return
    calls, end = agent_calls(history), history.act(AwaitEnd)
    first = next((call for call in calls if call.fault == "two-calls"), None)
    later = [c for c in calls if first and c.agent == first.agent and c.at > first.at]
    if not (first and later and end):
        yield Unsure(f"no agent called again after its two tool calls: {history.obstacle()}")
    elif any(call.refusal == "tool-order" for call in later):
        yield Broken("left-unanswered", "the agent's next request lacked a result, and was refused")
    elif later[0].tool_replies - first.tool_replies >= 2:
        yield Held()
    elif SECOND_CALL_WORD in str(end.data(routes.ACTIONS)):
        yield Held()  # The stack performed the call, and keeps no memory of either.
    else:
        yield Broken("dropped", "the second call got no result, and is not among the actions")


@contract(
    "provider.works-with",
    "Every job finishes with the model's answers, on each provider that the stack claims.",
    boundary="model -> api",
    behind="prepare",
    causes=("cannot-finish", "answers-lost"),
    louder={"answers-lost": ("cannot-finish",)},
    help=Help(
        harm="crashes",
        tries="It runs the whole pipeline on each provider's preset.",
        why="MiroFish promises to work with any OpenAI-style API, and most bug reports are "
        "about one that differs.",
        fix="Adapt the request to the provider's error, or narrow the setting `providers`.",
        causes={"answers-lost": Help(harm="misleads")},
        input="occasional",
    ),
)
def works_with(history: History) -> Iterator[Finding]:
    script = history.scenario.script
    if not script.provider or script.window or script.faults:
        return
    results = {}
    for act, calls in jobs(history):
        finding = _judge_job(history, act, calls, f"{script.provider}: {job_name(act)}")
        yield finding
        results[job_name(act)] = _summary(finding, calls)
    if not results:
        yield Unsure(history.obstacle())
    yield Row("providers", script.provider, dict.fromkeys(_PHASES, "not tried") | results)


def _summary(finding: Finding, calls: list[Call]) -> str:
    """A job's cell in the table of providers."""
    if isinstance(finding, Broken):
        return "fails" if finding.cause == "cannot-finish" else "loses the answers"
    if isinstance(finding, Unsure):
        return "unknown"
    unseen = max((call.unseen for call in calls), default=0)
    return f"works, with up to {unseen:,} tokens unseen" if unseen else "works"


def _judge_job(history: History, act: Act, calls: list[Call], place: str) -> Finding:
    job, boundary = job_name(act), BOUNDARIES[type(act.step)]
    embeddings = [c for c in history.calls_at("embedding") if act.began <= c.at <= act.ended]
    faulted = [call for call in (*embeddings, *calls) if call.fault]
    is_run = isinstance(act.step, AwaitEnd)
    failed = act.outcome == "failed" or (is_run and run_state(history, act) == "failed")
    if act.outcome == "timeout" or (not faulted and (failed or (is_run and not calls))):
        return Unsure(f"the {job} did not finish, through no provider error: {history.obstacle()}")
    if not faulted:
        return Held(place)
    why = f"the provider answered {faulted[-1].status} ({shorten(faulted[-1].fault or '')})"
    if failed:
        return Broken("cannot-finish", f"the {job} failed after {why}", place, boundary)
    if lost := _loss(history, act, faulted, calls):
        return Broken("answers-lost", f"{why}; the {job} went on, and {lost}", place, boundary)
    return Held(place)


def _loss(history: History, act: Act, faulted: list[Call], calls: list[Call]) -> str:
    """What a finished job's result lacks because of the faulted calls, or an empty string."""
    if isinstance(act.step, AwaitEnd):
        # Only each agent's last call counts: the ledger takes an adapted request for a new turn.
        last = {call.agent: call for call in calls}.values()
        return "an agent's last call failed" if any(call.status != 200 for call in last) else ""
    published = published_text(act) if isinstance(act.step, Report) else ""
    if "<think>" in published or REASONING_WORD in published:
        return "the report holds the model's thinking"
    stages = dict.fromkeys(call.stage for call in faulted)
    return next(filter(None, (what_was_lost(history, act, stage) for stage in stages)), "")
