"""Makes the estimates: of requests by planning them on a stack, and of folders by reading them."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from mirofish_contracts.core.errors import InputError, OutOfTime
from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.core.history import History
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import PREPARED, Prepare, Start, Step
from mirofish_contracts.core.text import printable
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import require_our_provider
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.pipeline import routes
from mirofish_contracts.tools.estimate import replies
from mirofish_contracts.tools.estimate.horizon import scripted_hours
from mirofish_contracts.tools.estimate.memory import Memory, memory_in, rehearsal
from mirofish_contracts.tools.estimate.projection import HOURS, Plan, capped, plan_of
from mirofish_contracts.tools.estimate.relay import Endpoint, Relay
from mirofish_contracts.tools.estimate.schedule import agents_in, rows_in
from mirofish_contracts.tools.past_runs.discovery import stored_folders
from mirofish_contracts.tools.past_runs.folder import Folder, json_in, object_in
from mirofish_contracts.tools.past_runs.histories import planned_history

Say = Callable[[str], None]

# A local model may take hours over a long document.
_LONGEST_JOB = 24 * 3600
_DECIDED_AT = {"hours": "time-config", "rounds": "time-config", "agents": "extraction"}


@dataclass(frozen=True)
class Question:
    documents: tuple[Document, ...]
    requests: tuple[str, ...]
    samples: int
    start: Start
    agents: int
    """How many the script finds, where extraction is left to it."""
    scripted: tuple[str, ...] = ()
    endpoint: Endpoint | None = None


@dataclass
class Draft:
    """An estimate before its projection, with what the contracts are to judge."""

    estimate: Estimate
    history: History | None = None
    plan: Plan | None = None


@dataclass
class Estimator:
    """What it has found so far stays here if it is interrupted."""

    settings: Settings
    say: Say
    drafts: list[Draft] = field(default_factory=list)
    memory: Memory | None = None
    errors: list[str] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)
    oddities: dict[str, list[str]] = field(default_factory=dict)

    def ask(self, question: Question) -> None:
        self._plan_all(question)
        if any(each.plan for each in self.drafts):
            self.say("Measuring how requests grow, in a short run with the scripted model")
            with self._executor(self.settings) as executor:
                history = executor.run(rehearsal(self.settings.limits.context_window))
            self.memory = memory_in(history)
            if not self.memory:
                self.errors.append(f"Even a scripted run does not work: {history.obstacle()}")

    def read(self, root: Path, start: Start) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Name a prepared simulation's folder.")
        is_read = replies.fields_read(self.settings)
        for kind, path in stored_folders(root, self.errors):
            folder = Folder(path, self.errors)
            config = folder.read("simulation_config.json", object_in)
            if kind == "simulations" and config is not None:
                estimate = Estimate(
                    label=printable(path.resolve().name),
                    request=str(config.get("simulation_requirement") or ""),
                    source="folder",
                    model=str(config.get("llm_model") or ""),
                    settings=replies.settings_in(config, {}, is_read),
                )
                self.drafts.append(self._stored(estimate, folder, config, start))
        if not self.drafts:
            raise InputError(
                "\n".join(self.errors)
                or f"{root} holds no prepared simulation. Name a folder with a "
                "simulation_config.json, such as backend/uploads/simulations/ID."
            )

    def _stored(
        self, estimate: Estimate, folder: Folder, config: dict[str, object], start: Start
    ) -> Draft:
        state = folder.read("state.json", object_in) or {}
        started = (folder.read("run_state.json", object_in) or {}).get("total_rounds") or None
        profiles = folder.read("reddit_profiles.json", lambda path: json_in(path, list))
        if not (plan := plan_of(config, started, rows_in(profiles))):
            estimate.problem = "Its configuration gives no number of hours and minutes."
            return Draft(estimate)
        enabled = sum(bool(state.get(f"enable_{each}", True)) for each in ("twitter", "reddit"))
        platforms = enabled if start.platform == "parallel" else 1
        plan = replace(capped(plan, start.max_rounds), platforms=platforms)
        estimate.basis = dict.fromkeys(("hours", "rounds"), "measured" if started else "projected")
        estimate.basis["agents"] = "measured"
        return Draft(estimate, planned_history(config, plan.rounds, self.settings), plan)

    def _plan_all(self, question: Question) -> None:
        timing, endpoint = self.settings.timing, question.endpoint
        patient = timing.model_copy(update={"request": timing.stall, "job": _LONGEST_JOB})
        settings = self.settings.model_copy(update={"timing": patient if endpoint else timing})
        asked = list(itertools.product(enumerate(question.requests, 1), range(question.samples)))
        with self._executor(settings) as executor, contextlib.ExitStack() as resources:
            relay = None
            if endpoint:
                assert isinstance(executor.provider, ScriptedModel)
                relay = Relay(endpoint, question.scripted, timing.stall, self.say)
                executor.provider.relay = resources.enter_context(contextlib.closing(relay))
            for done, ((number, request), sample) in enumerate(asked):
                estimate = Estimate(
                    label=f"#{number}" + f".{sample + 1}" * (question.samples > 1),
                    request=request,
                    sample=sample + 1,
                    source="model" if endpoint else "script",
                    model=endpoint.model if endpoint else "",
                    scripted_hours=scripted_hours(request),
                    problem="It was interrupted.",
                )
                self.say(f"Planning {estimate.label} ({done + 1} of {len(asked)}): {request}")
                self.drafts.append(draft := Draft(estimate))
                with contextlib.suppress(OutOfTime):
                    self._plan(draft, question, executor, relay)
                if relay and relay.stopped:
                    left = len(asked) - done - 1
                    estimate.problem = relay.stopped + f" {left} more were not begun." * bool(left)
                    break
            self.oddities = executor.provider.oddities()

    def _plan(
        self, draft: Draft, question: Question, executor: Executor, relay: Relay | None
    ) -> None:
        estimate = draft.estimate
        clock = {HOURS: int(estimate.scripted_hours or 0)}
        scenario = Scenario(
            documents=question.documents,
            request=estimate.request,
            script=Script(agents=question.agents, replies={"time-config": {**clock}}),
            # /start answers with its commitment at once, and its runner is ended as it loads.
            steps=(*PREPARED, question.start),
        )

        def on_step(step: Step) -> None:
            if relay:
                relay.record_in(None if isinstance(step, Start) else estimate.answers)

        history = executor.run(
            scenario, lambda: 0 if relay and relay.stopped else math.inf, on_step
        )
        if history.acts[0].outcome == "done":
            require_our_provider(history)
        prepare, start = history.act(Prepare), history.act(Start)
        config = next((c for act in (start, prepare) if act and (c := act.data(routes.CONFIG))), {})
        texts = replies.last_replies(estimate.answers)
        history.scenario = replies.recorded(scenario, texts, len(agents_in(config)))
        draft.history = history
        estimate.settings = replies.settings_in(
            config, texts, replies.fields_read(executor.settings)
        )
        if start and prepare and start.outcome == "done":
            profiles = rows_in(prepare.data(routes.PROFILES).get("profiles"))
            draft.plan = plan_of(config, start.data(routes.START).get("total_rounds"), profiles)
        if not draft.plan:
            estimate.problem = f"The stack committed to no run: {history.obstacle()}"
            return
        if question.start.platform != "parallel":
            draft.plan = replace(draft.plan, platforms=1)
        # What a stack falls back on when the server is down is not the model's plan.
        lost = [each for each in estimate.answers if each.stage not in texts]
        estimate.problem = f"Every {lost[0].stage} call failed: {lost[0].error}" if lost else ""
        for figure, stage in _DECIDED_AT.items():
            estimate.basis[figure] = "measured" if stage in texts else "scripted"
        if "extraction" not in texts:
            estimate.notes.append("The script chose the number of agents. Set it with --agents.")
        if "agent-config" not in texts:
            estimate.notes.append("Scripted agents act in every hour, so real ones call less.")

    @contextlib.contextmanager
    def _executor(self, settings: Settings) -> Iterator[Executor]:
        with contextlib.closing(Executor(settings)) as executor:
            try:
                yield executor
            finally:
                self.notes |= executor.notes
