"""Everything that an extension may import. These names keep working in later releases."""

from mirofish_contracts.model.history import Act, Call, Exchange, History
from mirofish_contracts.model.judging import Broken, Held, Unsure, contract
from mirofish_contracts.model.scenario import Document, Scenario
from mirofish_contracts.model.script import Fault, Script
from mirofish_contracts.model.steps import (
    PREPARED,
    AwaitAgents,
    AwaitEnd,
    Build,
    Chat,
    Close,
    Get,
    Interview,
    Post,
    Prepare,
    Report,
    Start,
    Stop,
    Upload,
)

__all__ = [
    "PREPARED",
    "Act",
    "AwaitAgents",
    "AwaitEnd",
    "Broken",
    "Build",
    "Call",
    "Chat",
    "Close",
    "Document",
    "Exchange",
    "Fault",
    "Get",
    "Held",
    "History",
    "Interview",
    "Post",
    "Prepare",
    "Report",
    "Scenario",
    "Script",
    "Start",
    "Stop",
    "Unsure",
    "Upload",
    "contract",
]
