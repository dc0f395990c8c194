"""The happy path: how far the stack gets on it, and what it answers when all is well.

A contract behind a stage that fails even there cannot be judged.
"""

import threading

from mirofish_contracts.core.contract import Phase
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.history import HappyPathAnswers, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import MARKER, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    AwaitAgents,
    AwaitEnd,
    Build,
    Chat,
    Close,
    Interview,
    Prepare,
    Report,
    Start,
    Step,
    Upload,
)
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.llm.model import excerpt
from mirofish_contracts.llm.stages import UNRECOGNISED
from mirofish_contracts.pipeline import routes

# Its document and its graph are unlike any other scenario's, so a figure about them differs too.
_HAPPY = Scenario(
    documents=(Document(text=f"Residents of {MARKER} plan a ferry protest."),),
    script=Script(agents=2),
)
_AFTER_PREPARE: dict[str, tuple[Step, ...]] = {
    "prepare": (),
    "run": (Start(max_rounds=2), AwaitEnd(), Interview(), Close()),
    "report": (Report(), Chat()),
}
_STEPS: dict[str, dict[str, type[Step]]] = {
    "prepare": {"upload": Upload, "build": Build, "prepare": Prepare},
    "run": {"run": Start, "interview": Interview},
    "report": {"report": Report, "chat": Chat},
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
        "for one that wants a login, use [login] or headers. `doctor` proposes them."
    )


class HappyPath:
    def __init__(self, executor: Executor) -> None:
        self.obstacles: dict[str, str] = {}
        """By step of the happy path: why it stops there or earlier, or nothing."""
        self.reached: set[str] = set()
        self.refused: dict[str, str] = {}
        self.histories: list[History] = []
        self._executor = executor
        self._healthy: dict[str, HappyPathAnswers] = {}
        self._locks = {walk: threading.Lock() for walk in _STEPS}

    def annotate(self, history: History) -> None:
        """Gives it the healthy answers to its steps. Agents that act spare the happy path's run."""
        if history.calls_at("agent"):
            self.obstacles.setdefault("run", "")
        walks = ["prepare"]
        walks += ["run"] * any(history.acts_of(kind) for kind in (AwaitEnd, Interview))
        walks += ["report"] * any(history.acts_of(kind) for kind in (Report, Chat))
        parts = [self._walked(walk) for walk in walks]
        history.healthy = HappyPathAnswers(
            answers={key: bodies for part in parts for key, bodies in part.answers.items()},
            replies=[reply for part in parts for reply in part.replies],
        )

    def known_obstacle(self, milestone: Phase) -> str:
        """As `obstacle`, but it never loads a runner to find out."""
        if milestone in _STEPS["prepare"]:
            return self.obstacle(milestone)
        return self.obstacle("prepare") or self.obstacles.get(milestone, "")

    def obstacle(self, milestone: Phase) -> str:
        """Why the happy path stops before the milestone, or nothing."""
        if milestone not in self.obstacles:
            self._walked(next(walk for walk, steps in _STEPS.items() if milestone in steps))
        return self.obstacles[milestone]

    def quick_obstacle(self, milestone: Phase) -> str:
        """As `obstacle`, but a first agent call will do for a run."""
        if milestone == "run" and milestone not in self.obstacles and not self.obstacle("prepare"):
            steps = (*PREPARED, Start(max_rounds=2), AwaitAgents())
            self.annotate(self._executor.run(_HAPPY.model_copy(update={"steps": steps})))
        return self.obstacle(milestone)

    def _walked(self, walk: str) -> HappyPathAnswers:
        with self._locks[walk]:
            if walk not in self._healthy:
                self._healthy[walk] = self._walk(walk)
            return self._healthy[walk]

    def _walk(self, walk: str) -> HappyPathAnswers:
        healthy = HappyPathAnswers()
        if walk != "prepare" and (obstacle := self.obstacle("prepare")):
            self.obstacles |= dict.fromkeys(_STEPS[walk], obstacle)
            return healthy
        scenario = _HAPPY.model_copy(update={"steps": (*PREPARED, *_AFTER_PREPARE[walk])})
        histories = [self._executor.run(scenario)]
        self.histories += histories
        trouble = [_trouble(histories[0], kind) for kind in _STEPS[walk].values()]
        if walk == "prepare" and not histories[0].calls and not histories[0].harness_error:
            if trouble[0] and _is_the_stacks_doing(histories[0], Upload):
                self.refused["upload"] = trouble[0]
            try:
                require_our_provider(histories[0])
            except SetupError as error:
                raise self._executor.naming_refusals(error) from None
        # A second walk shows what varies anyway, and that a failure was no accident.
        waited = any(act.outcome == "timeout" for act in histories[0].acts)
        if not waited and (walk != "run" or any(trouble)):
            histories.append(self._executor.run(scenario))
        self._note(walk, histories)
        for history in histories:
            for act in history.acts:
                if act.outcome == "done" and act.step in (_AFTER_PREPARE[walk] or PREPARED):
                    healthy.learn(act, history.calls)
        return healthy

    def _note(self, walk: str, histories: list[History]) -> None:
        for name, kind in _STEPS[walk].items():
            troubles = [_trouble(history, kind) for history in histories]
            if not all(troubles):
                self.obstacles[name] = ""
                self.reached.add(name)
                continue
            self.obstacles[name] = _explain(histories[-1], troubles[-1])
            if all(_is_the_stacks_doing(history, kind) for history in histories):
                self.refused[name] = troubles[-1]


def _trouble(history: History, kind: type[Step]) -> str:
    act, end = history.act(kind), history.act(AwaitEnd)
    if not act or act.outcome != "done":
        return history.harness_error or history.obstacle()
    if kind is Start and end and (status := end.last(routes.RUN_STATUS)):
        if history.state(status) == "failed":
            return f"the run failed: {shorten(status.reason, 300)}"
        if not history.calls_at("agent"):
            return history.harness_error or end.detail or "the run ended before an agent acted"
    return history.harness_error


def _is_the_stacks_doing(history: History, kind: type[Step]) -> bool:
    """Not a deadline, a login, or a call that the scripted model could not answer."""
    act = history.act(kind)
    if not act or history.harness_error or history.calls_at(UNRECOGNISED):
        return False
    cause = act.cause()
    waited = any(each.outcome == "timeout" for each in history.acts)
    return not waited and not (cause and cause.status in (401, 403, 429))


def _explain(history: History, trouble: str) -> str:
    reason = f"even the happy path stops: {trouble}"
    if unrecognised := history.calls_at(UNRECOGNISED):
        reason += (
            f" No stage rule recognised the call {excerpt(unrecognised[0].prompt)!r}; "
            "`doctor` proposes one."
        )
    else:
        reason = f"{reason.rstrip('. ')}. {history.remedy()}"
    return reason
