"""The ways in which the reference stack can be broken, or only changed, on purpose."""

import difflib
import os
from typing import NamedTuple


class Defect(NamedTuple):
    contract: str
    description: str
    includes: tuple[str, ...] = ()
    """The defects and variants that a fake fix leaves in place."""


DEFECTS: dict[str, Defect] = {
    "failed-task-says-completed": Defect(
        "failure.task-status", "A failed preparation's task says completed."
    ),
    "accepts-empty-input": Defect(
        "failure.empty-input", "Empty documents and blank requests are sent to the model."
    ),
    "swallows-provider-errors": Defect(
        "failure.provider-outage", "Graph builds and runs skip failed calls and report success."
    ),
    "misses-runner-death": Defect("failure.runner-death", "A dead runner is still called running."),
    "trusts-replies": Defect(
        "failure.bad-reply", "The ontology reply is used unchecked, and Python's error is shown."
    ),
    "no-unwrapping": Defect("failure.wrapped-reply", "A reply must be JSON and nothing else."),
    "no-retries": Defect("failure.transient-fault", "No call to the provider is repeated."),
    "no-provider-timeout": Defect("failure.stall-ends", "A call to the provider waits for ever."),
    "unclamped-horizon": Defect(
        "rounds.within-range", "The model's hours and minutes are used whatever their size."
    ),
    "uncoerced-time-config": Defect(
        "rounds.ready-is-startable", "Hours and minutes that are not numbers are stored as given."
    ),
    "ignores-max-rounds": Defect(
        "rounds.cap-honoured", "max_rounds is acknowledged, and never reaches the runner."
    ),
    "unenforced-agent-limits": Defect(
        "rounds.stated-limits", "An agent's settings may lie outside the prompt's ranges."
    ),
    "drops-agents-silently": Defect(
        "agents.count-conserved", "Preparation reads only the first 100 entities."
    ),
    "overbooks-agents": Defect(
        "agents.within-population", "Agents are scheduled repeatedly to fill the hourly number."
    ),
    "stop-waits-for-provider": Defect(
        "stop.halts", "The runner notices a stop only after its calls in flight have returned."
    ),
    "restart-orphans-runner": Defect(
        "stop.halts-after-restart", "A forced start loses track of the runner that it replaces."
    ),
    "forgets-runner-after-crash": Defect(
        "stop.halts-after-crash", "Stop ends only runners that this backend process started."
    ),
    "stop-becomes-failed": Defect(
        "stop.stays-stopped", "The exit of a stopped runner is taken for a failure."
    ),
    "stopped-cannot-restart": Defect(
        "stop.leaves-usable", "A stopped simulation no longer counts as prepared."
    ),
    "double-start-spawns-runner": Defect(
        "stop.any-sequence", "A plain start during a run adds a second runner."
    ),
    "start-race": Defect(
        "stop.any-sequence", "A start looks for a live run a moment before it takes the lock."
    ),
    "unbounded-memory": Defect("capacity.context-bounded", "An agent's memory is never trimmed."),
    "ignores-context-overflow": Defect(
        "capacity.commitment-feasible",
        "Memory is never trimmed, and a run completes though its calls overflow the window.",
    ),
    "single-platform-round-stuck": Defect(
        "run.progress-truthful", "Progress is read from Twitter, also in a Reddit-only run."
    ),
    "graph-memory-ignored": Defect(
        "run.options-take-effect", "Graph memory is reported as on, and no post reaches the graph."
    ),
    "close-leaves-runner": Defect(
        "run.interview-answers", "Closing the environment leaves its runner alive."
    ),
    "assumes-utf8": Defect(
        "graph.text-survives", "Every text file is read as UTF-8, and the rest is replaced."
    ),
    "duplicate-edges": Defect("graph.no-duplicates", "Each mention of a fact adds an edge."),
    "report-blind-to-source": Defect(
        "report.sees-the-source", "The report's model sees the graph and never the documents."
    ),
    "publishes-tool-calls": Defect(
        "report.no-markup", "A reply whose tool call is not JSON is published as the section."
    ),
    "chat-ignores-report": Defect(
        "report.chat-uses-report", "Chat answers without the report in its prompt."
    ),
    "crashes-on-bad-body": Defect(
        "api.no-server-error", "A body that is not a JSON object gives a server error."
    ),
    "chat-response-is-object": Defect(
        "api.matches-schema", "Report chat's response is an object instead of text."
    ),
    "accepts-invalid-input": Defect(
        "api.rejects-invalid", "An invalid optional value is dropped instead of refused."
    ),
    "unknown-run-is-idle": Defect("api.unknown-id", "The run status of an unknown id is idle."),
    "leaks-traceback": Defect("api.no-internals", "Error responses carry a traceback."),
    "ui-endless-spinner": Defect("ui.failure-visible", "The page keeps waiting after a failure."),
    "ui-no-stop-button": Defect("ui.stop-reachable", "The run page has no control that stops."),
    "ui-unconfirmed-commitment": Defect(
        "ui.commitment-confirmed", "One click starts a run of any length."
    ),
    "ui-restart-on-load": Defect(
        "ui.viewing-is-harmless", "Loading the run page restarts the run."
    ),
    "ui-raw-html": Defect("ui.text-stays-text", "The page inserts the model's text as HTML."),
    "ui-blank-chat": Defect("ui.chat-renders", "The page never shows a chat answer."),
    "cuts-memory-mid-turn": Defect(
        "provider.requests-valid",
        "Memory keeps a number of messages, which can begin with a tool's.",
    ),
    "keeps-last-file": Defect("conserved.documents", "Of several files, only the last is kept."),
    "swaps-edge-ends": Defect("conserved.graph", "Each edge's source and target are swapped."),
    "twitter-lacks-persona": Defect("conserved.agents", "Agents on Twitter get no persona."),
    "logs-only-posts": Defect("conserved.actions", "The action log drops all but posts."),
    "last-answer-for-all": Defect(
        "conserved.interviews", "Agents that are asked together all get the last one's answer."
    ),
    "drops-last-section": Defect(
        "conserved.report", "The assembled report lacks its last section."
    ),
    "agent-zero-is-everyone": Defect("agreed.views", "The filter agent_id=0 is taken for none."),
    "ignores-active-hours": Defect("effective.settings", "Agents act outside their active hours."),
    "entities-of-every-graph": Defect(
        "apart.projects", "Reading a graph gives the nodes of every project."
    ),
    "shutdown-leaves-runners": Defect(
        "stop.halts-on-shutdown", "SIGTERM ends the backend, and none of its runners."
    ),
    "ui-loses-round-cap": Defect("ui.matches-api", "The set-up page never sends the round cap."),
    "insists-on-json-mode": Defect(
        "provider.works-with", "The ontology is asked for as `json_object`, whatever the answer."
    ),
    "drops-second-tool-call": Defect(
        "provider.calls-answered", "Only the first tool call of an agent's reply is read."
    ),
    "never-shortens": Defect("capacity.jobs-fit", "A job's prompt is sent whole, or not at all."),
    "gives-up-on-cut-reply": Defect(
        "failure.cut-reply", "A reply that is cut short fails its job."
    ),
    "gives-up-on-limits": Defect(
        "failure.waits-out-limits", "A rate limit gets only the client's own three tries."
    ),
    "silent-idle-run": Defect(
        "failure.empty-success", "A run in which nobody acted completes like any other."
    ),
    "forgets-interrupted-jobs": Defect(
        "failure.restart-recovers", "Jobs that died with the backend stay in progress."
    ),
    "endless-chunks": Defect("failure.work-ends", "An overlap of a whole chunk never advances."),
    # Fake fixes: each looks like a repair, and repairs nothing.
    "notice-on-every-answer": Defect(
        "failure.provider-outage",
        "Failed calls are skipped, and every answer carries the same notice, whatever happened.",
        ("swallows-provider-errors", "constant-notice"),
    ),
    "claims-full-coverage": Defect(
        "report.sees-the-source",
        "The report never sees the documents, and always gives its coverage as whole.",
        ("report-blind-to-source", "constant-notice"),
    ),
    "crashes-on-empty-input": Defect(
        "failure.empty-input", "A blank request is kept from the model by a server error."
    ),
    "falls-back-on-default-types": Defect(
        "failure.wrapped-reply", "An ontology that is not bare JSON is replaced by default types."
    ),
    "strips-action-lines": Defect(
        "conserved.report",
        "Tool protocol is stripped, and so is each line that begins with Action.",
    ),
    "clamps-an-hour-late": Defect("rounds.within-range", "The hours are clamped at 169."),
    "clamps-only-the-display": Defect(
        "rounds.within-range",
        "Every view shows clamped hours and minutes, and the runner plays the model's.",
    ),
}

VARIANTS = {
    "own-status-names": "A dead runner is `crashed`, and a failed task is `errored`.",
    "own-admissions": "Work continues after failed calls and beyond 100 entities, and says so.",
    "states-its-coverage": "The report never sees the documents, and says what it is based on.",
    "extra-action": "Twitter has one more action, and so as many as Reddit.",
    "reworded-prompts": "The time-config prompt mentions weeks, and another stage's field.",
    "constant-notice": "Every answer has fields that sound like failures and never change.",
    "graph-loads-later": "The first request for a graph gets 202, and is told to come back.",
    "wider-range": "The prompt and the code allow 1 to 99999 hours.",
}
"""Changes that break no contract. Name them in REFERENCE_VARIANTS."""


def requested(variable: str = "REFERENCE_DEFECTS") -> list[str]:
    names = (name.strip() for name in os.environ.get(variable, "").split(","))
    return [name for name in names if name]


def active(name: str) -> bool:
    if name not in DEFECTS and name not in VARIANTS:
        raise KeyError(name)
    named = requested()
    return name in (*named, *requested("REFERENCE_VARIANTS")) or any(
        name in DEFECTS[each].includes for each in named
    )


def check_requested() -> None:
    """Raises ValueError for a name that is no defect, or no variant."""
    for kind, known in (("defect", list(DEFECTS)), ("variant", list(VARIANTS))):
        variable = f"REFERENCE_{kind.upper()}S"
        for name in requested(variable):
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = (
                    f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
                )
                raise ValueError(f"{variable}: there is no {kind} {name!r}. {hint}")
