"""What a stack may pass on to a later stage, or may do without.

No contract asks for these. The gate fails when one that the baseline recorded has dried up.
"""

from collections.abc import Iterator

from mirofish_contracts.core.contract import Row
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import FLOWS_TABLE
from mirofish_contracts.pipeline.canaries import canaries_in

# What flows, the kind of its words, who writes them, and the stages that may get them.
_FLOWS = (
    ("the documents", "line", "user", ("time-config", "event-config")),
    ("the graph's facts", "fact", "extraction", ("outline", "chat")),
    ("the report's title", "heading", "outline", ("section",)),
    ("earlier sections", "text", "section", ("section",)),
    ("the opening posts", "opening", "event-config", ("agent",)),
    ("the persona", "persona", "profile", ("interview",)),
    ("the agents' posts", "post", "agent", ("interview",)),
    ("the bios", "bio", "profile", ("agent-selection",)),
    ("the sub-queries", "query", "sub-queries", ("embedding",)),
    ("the chat's search", "search", "chat", ("embedding",)),
)


def flows(history: History) -> Iterator[Row]:
    for what, kind, source, stages in _FLOWS:
        texts = [call.reply for call in history.calls_at(source)]
        texts += [each.text for each in history.scenario.documents if source == "user"]
        for stage in stages:
            # What a stage's last call writes can reach none of its own.
            written = canaries_in(texts[:-1] if stage == source else texts, kind)
            if written and (calls := history.calls_at(stage)):
                arrives = any(canaries_in(call.words, kind) for call in calls)
                yield Row(FLOWS_TABLE, f"passing {what} to {stage} calls", {"arrives": arrives})
