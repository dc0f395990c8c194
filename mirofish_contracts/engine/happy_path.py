"""The happy path: how far the stack gets on it, and what it answers when all is well.

A contract behind a phase that fails even there cannot be judged.
"""

import threading

from mirofish_contracts.core.contract import Phase
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.history import HappyPathAnswers, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import MARKER, UNRECOGNISED, Script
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
from mirofish_contracts.pipeline import routes

# No other scenario has this document or this population, so counts of them differ too.
_HAPPY = Scenario(
    documents=(Document(text=f"Residents of {MARKER} plan a ferry protest."),),
    script=Script(agents=2),
)
# The happy path has three parts, each played only when it is first needed.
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
    """Raises `SetupError` unless the upload reached the scripted model."""
    if history.calls:
        return
    upload = history.acts[0]
    if (cause := upload.cause()) and cause.status and 400 <= cause.status < 500:
        raise SetupError(
            f"The stack refused an upload before it called any model: {upload.detail.rstrip('.')}. "
            "Nothing more was sent. If it wants a token or a login, use headers or [login] in the "
            "settings. `doctor` proposes them."
        )
    outcome = "succeeded" if upload.outcome == "done" else f"failed ({upload.detail})"
    raise SetupError(
        f"The stack is not using the scripted provider: an upload {outcome}, and no call arrived. "
        "Nothing more was sent. Give a running stack the settings that `mirofish-contracts "
        "provider` prints. For a fork with settings of its own, use launch.env and {provider}."
    )


class HappyPath:
    def __init__(self, executor: Executor) -> None:
        self.obstacles: dict[str, str] = {}
        """For each phase: why the happy path stops there or earlier, or an empty string."""
        self.reached: set[str] = set()
        self.refused: dict[str, str] = {}
        self.histories: list[History] = []
        self._executor = executor
        self._answers: dict[str, HappyPathAnswers] = {}
        self._locks = {part: threading.Lock() for part in _STEPS}

    def annotate(self, history: History) -> None:
        """Adds to the history what the stack answers to the same steps on the happy path."""
        # Agents that act in any scenario prove that a run can start.
        if history.calls_at("agent"):
            self.obstacles.setdefault("run", "")
        parts = [self._answers_of("prepare")]
        if history.act(AwaitEnd) or history.act(Interview):
            parts.append(self._answers_of("run"))
        if history.act(Report) or history.act(Chat):
            parts.append(self._answers_of("report"))
        history.healthy = HappyPathAnswers(
            answers={key: bodies for part in parts for key, bodies in part.answers.items()},
            replies=[reply for part in parts for reply in part.replies],
        )

    def known_obstacle(self, phase: Phase) -> str:
        """As `obstacle`, but it never loads a runner to find out."""
        if phase in _STEPS["prepare"]:
            return self.obstacle(phase)
        return self.obstacle("prepare") or self.obstacles.get(phase, "")

    def obstacle(self, phase: Phase) -> str:
        """Why the happy path stops before the phase, or nothing."""
        if phase not in self.obstacles:
            self._answers_of(next(part for part, steps in _STEPS.items() if phase in steps))
        return self.obstacles[phase]

    def quick_obstacle(self, phase: Phase) -> str:
        """As `obstacle`, but a run counts as working after its first agent call."""
        if phase == "run" and phase not in self.obstacles and not self.obstacle("prepare"):
            steps = (*PREPARED, Start(max_rounds=2), AwaitAgents())
            self.annotate(self._executor.run(_HAPPY.model_copy(update={"steps": steps})))
        return self.obstacle(phase)

    def _answers_of(self, part: str) -> HappyPathAnswers:
        with self._locks[part]:
            if part not in self._answers:
                self._answers[part] = self._play(part)
            return self._answers[part]

    def _play(self, part: str) -> HappyPathAnswers:
        answers = HappyPathAnswers()
        if part != "prepare" and (obstacle := self.obstacle("prepare")):
            self.obstacles |= dict.fromkeys(_STEPS[part], obstacle)
            return answers
        scenario = _HAPPY.model_copy(update={"steps": (*PREPARED, *_AFTER_PREPARE[part])})
        histories = [self._executor.run(scenario)]
        self.histories += histories
        problem = [_problem(histories[0], kind) for kind in _STEPS[part].values()]
        if part == "prepare" and not histories[0].calls and not histories[0].harness_error:
            if problem[0] and _is_due_to_the_stack(histories[0], Upload):
                self.refused["upload"] = problem[0]
            try:
                require_our_provider(histories[0])
            except SetupError as error:
                raise self._executor.naming_refusals(error) from None
        # A second try shows which fields vary by chance, and whether a failure is flaky.
        waited = any(act.outcome == "timeout" for act in histories[0].acts)
        if not waited and (part != "run" or any(problem)):
            histories.append(self._executor.run(scenario))
        self._note(part, histories)
        for history in histories:
            for act in history.acts:
                if act.outcome == "done" and act.step in (_AFTER_PREPARE[part] or PREPARED):
                    answers.learn(act, history.calls)
        return answers

    def _note(self, part: str, histories: list[History]) -> None:
        for name, kind in _STEPS[part].items():
            problems = [_problem(history, kind) for history in histories]
            if not all(problems):
                self.obstacles[name] = ""
                self.reached.add(name)
                continue
            self.obstacles[name] = _explain(histories[-1], problems[-1])
            if all(_is_due_to_the_stack(history, kind) for history in histories):
                self.refused[name] = problems[-1]


def _problem(history: History, kind: type[Step]) -> str:
    """Why the step did not succeed, or an empty string."""
    act, end = history.act(kind), history.act(AwaitEnd)
    if not act or act.outcome != "done":
        return history.harness_error or history.obstacle()
    if kind is Start and end and (status := end.last(routes.RUN_STATUS)):
        if history.state(status) == "failed":
            return f"the run failed: {shorten(status.reason, 300)}"
        if not history.calls_at("agent"):
            return history.harness_error or end.detail or "the run ended before an agent acted"
    return history.harness_error


def _is_due_to_the_stack(history: History, kind: type[Step]) -> bool:
    """Whether the step failed for another reason than a deadline, a login or an unknown call."""
    act = history.act(kind)
    if not act or history.harness_error or history.calls_at(UNRECOGNISED):
        return False
    cause = act.cause()
    waited = any(each.outcome == "timeout" for each in history.acts)
    return not waited and not (cause and cause.status in (401, 403, 429))


def _explain(history: History, problem: str) -> str:
    reason = f"even the happy path stops: {problem}"
    if unrecognised := history.calls_at(UNRECOGNISED):
        prompt = excerpt(unrecognised[0].prompt)
        return f"{reason} No stage rule recognised the call {prompt!r}; `doctor` proposes one."
    return f"{reason.rstrip('. ')}. {history.remedy()}"
