"""The happy path. A contract behind a stage that fails even there cannot be judged."""

import threading

from mirofish_contracts.explore.lab import Lab
from mirofish_contracts.model.errors import SetupError
from mirofish_contracts.model.history import History
from mirofish_contracts.model.judging import Milestone
from mirofish_contracts.model.scenario import Document, Scenario
from mirofish_contracts.model.script import MARKER
from mirofish_contracts.model.steps import (
    PREPARED,
    AwaitAgents,
    Build,
    Prepare,
    Report,
    Start,
    Step,
    Upload,
)
from mirofish_contracts.provider.model import excerpt
from mirofish_contracts.provider.stages import UNRECOGNISED

_LAST_STEP: dict[Milestone, type[Step]] = {
    "upload": Upload,
    "build": Build,
    "prepare": Prepare,
    "run": AwaitAgents,
    "report": Report,
}
_LATER_STEPS: dict[Milestone, tuple[Step, ...]] = {
    "run": (Start(max_rounds=3), AwaitAgents()),
    "report": (Report(),),
}
TINY = Scenario(documents=(Document(text=f"Hello, {MARKER}."),), request="Hi", steps=(Upload(),))


def require_our_provider(history: History) -> None:
    """Stops everything unless the upload reached the scripted model."""
    if history.calls:
        return
    upload = history.acts[0]
    outcome = "succeeded" if upload.outcome == "done" else f"failed ({upload.detail})"
    raise SetupError(
        f"The stack is not using the scripted provider: an upload {outcome}, and no call arrived. "
        "Nothing more was sent. Give a running stack the settings that `mirofish-contracts "
        "provider` prints. For a fork with settings of its own, use launch.env and {provider}; "
        "for one that wants a login, use headers."
    )


class Control:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._obstacles: dict[Milestone, str] = {}
        self._lock = threading.RLock()

    def witness(self, history: History) -> None:
        """Any scenario that reaches a milestone spares the control's run."""
        if history.calls_at("agent"):
            self._obstacles["run"] = ""
        if any(act.outcome == "done" for act in history.acts_of(Report)):
            self._obstacles["report"] = ""

    def known_obstacle(self, milestone: Milestone) -> str:
        """As `obstacle`, but it never loads a runner to find out."""
        if milestone in _LATER_STEPS:
            return self.obstacle("prepare") or self._obstacles.get(milestone, "")
        return self.obstacle(milestone)

    def obstacle(self, milestone: Milestone) -> str:
        """Why the happy path stops before the milestone, or nothing."""
        with self._lock:
            if milestone in _LATER_STEPS and self.obstacle("prepare"):
                return self.obstacle("prepare")
            if milestone not in self._obstacles:
                self._walk(milestone)
            return self._obstacles[milestone]

    def _walk(self, milestone: Milestone) -> None:
        scenario = Scenario(steps=(*PREPARED, *_LATER_STEPS.get(milestone, ())))
        history = self._lab.run(scenario)
        if not history.harness_error and not self._obstacles:
            require_our_provider(history)
        for each in (milestone,) if milestone in _LATER_STEPS else ("upload", "build", "prepare"):
            act = history.act(_LAST_STEP[each])
            self._obstacles[each] = "" if act and act.outcome == "done" else _explain(history)


def _explain(history: History) -> str:
    reason = f"even the happy path stops: {history.harness_error or history.obstacle()}"
    if unrecognised := history.calls_at(UNRECOGNISED):
        reason += (
            f" No stage rule recognised the call {excerpt(unrecognised[0].prompt)!r}; "
            "add one under [[stages]] in the settings."
        )
    return reason
