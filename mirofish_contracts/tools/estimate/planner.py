"""Plans each request on a stack, up to the start of its run, and drafts its estimate."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import HOURS, Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import PREPARED, Prepare, Start, Step
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import require_our_provider
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.pipeline import routes
from mirofish_contracts.tools.estimate import replies
from mirofish_contracts.tools.estimate.horizon import scripted_hours
from mirofish_contracts.tools.estimate.memory import measuring_run, memories_in
from mirofish_contracts.tools.estimate.plan_fields import fields_read, settings_in
from mirofish_contracts.tools.estimate.projection import plan_of
from mirofish_contracts.tools.estimate.relay import Endpoint, Relay
from mirofish_contracts.tools.estimate.report import Draft, Results
from mirofish_contracts.tools.past_runs.config import agents_in

# A local model may take hours over a long document.
_LONGEST_JOB = 24 * 3600
_STAGE_OF_FIGURE = {"hours": "time-config", "rounds": "time-config", "agents": "extraction"}


@dataclass(frozen=True)
class Planner:
    documents: tuple[Document, ...]
    requests: tuple[str, ...]
    samples: int
    start: Start
    agents: int
    """How many agents a scripted extraction finds."""
    endpoint: Endpoint | None

    def run(self, settings: Settings, results: Results, say: Callable[[str], None]) -> None:
        timing = settings.timing
        if self.endpoint:
            timing = timing.model_copy(update={"request": timing.stall, "job": _LONGEST_JOB})
        patient, relay = settings.model_copy(update={"timing": timing}), None
        with _executor(patient, results) as executor, contextlib.ExitStack() as cleanup:
            if self.endpoint:
                assert isinstance(executor.provider, ScriptedModel)
                executor.provider.relay = relay = Relay(self.endpoint, timing.stall, say)
                cleanup.callback(relay.close)
            self._plan_all(executor, relay, results, say)
            results.anomalies = executor.provider.anomalies()
        if any(each.plan for each in results.drafts):
            say("Measuring how requests grow, in a short run with the scripted model")
            with _executor(settings, results) as executor:
                history = executor.run(measuring_run(settings.limits.context_window))
            results.memories = memories_in(history)
            if not results.memories:
                results.errors.append(f"Even a scripted run does not work: {history.obstacle()}")

    def _plan_all(
        self, executor: Executor, relay: Relay | None, results: Results, say: Callable[[str], None]
    ) -> None:
        plans = list(itertools.product(enumerate(self.requests, 1), range(1, self.samples + 1)))
        for position, ((number, request), sample) in enumerate(plans, 1):
            estimate = Estimate(
                label=f"#{number}.{sample}" if self.samples > 1 else f"#{number}",
                request=request,
                sample=sample,
                source="model" if self.endpoint else "script",
                model=self.endpoint.model if self.endpoint else "",
                scripted_hours=scripted_hours(request),
                problem="It was interrupted.",
            )
            say(f"Planning {estimate.label} ({position} of {len(plans)}): {request}")
            results.drafts.append(draft := Draft(estimate))
            with contextlib.suppress(OutOfTime):
                self._plan(draft, executor, relay)
            if relay and relay.stopped:
                estimate.problem = relay.stopped
                if left := len(plans) - position:
                    estimate.problem += f" {left} more were not begun."
                return

    def _plan(self, draft: Draft, executor: Executor, relay: Relay | None) -> None:
        estimate = draft.estimate
        hours = int(estimate.scripted_hours or 0)
        scenario = Scenario(
            documents=self.documents,
            request=estimate.request,
            script=Script(agents=self.agents, replies={"time-config": {HOURS: hours}}),
            # A start answers with its rounds at once, and its runner is ended as it loads.
            steps=(*PREPARED, self.start),
        )

        def time_left() -> float:
            return 0 if relay and relay.stopped else math.inf

        def on_step(step: Step) -> None:
            if relay:
                relay.answers = None if isinstance(step, Start) else estimate.answers

        draft.history = history = executor.run(scenario, time_left, on_step)
        if history.acts[0].outcome == "done":
            require_our_provider(history)
        prepare, start = history.act(Prepare), history.act(Start)
        config = next((c for act in (start, prepare) if act and (c := act.data(routes.CONFIG))), {})
        texts = replies.last_replies(estimate.answers)
        history.scenario = replies.replaying(scenario, texts, len(agents_in(config)))
        estimate.settings = settings_in(config, texts, fields_read(executor.settings))
        if start and prepare and start.outcome == "done":
            personas = rows(prepare.data(routes.PROFILES).get("profiles"))
            draft.plan = plan_of(config, start.data(routes.START).get("total_rounds"), personas)
        if not draft.plan:
            estimate.problem = f"The stack started no run: {history.obstacle()}"
            return
        if self.start.platform != "parallel":
            draft.plan.platforms = (self.start.platform,)
        # What a stack falls back on when the server is down is not the model's plan.
        lost = [each for each in estimate.answers if each.stage not in texts]
        estimate.problem = f"Every {lost[0].stage} call failed: {lost[0].error}" if lost else ""
        for figure, stage in _STAGE_OF_FIGURE.items():
            estimate.basis[figure] = "measured" if stage in texts else "scripted"
        if "extraction" not in texts:
            estimate.notes.append("The script chose the number of agents. Set it with --agents.")
        if "agent-config" not in texts:
            estimate.notes.append("Scripted agents act in every hour, so real ones call less.")


@contextlib.contextmanager
def _executor(settings: Settings, results: Results) -> Iterator[Executor]:
    with contextlib.closing(Executor(settings)) as executor:
        try:
            yield executor
        finally:
            results.notes |= executor.notes
