"""One scenario's record at the provider: its script, its current faults, and all its calls."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

from mirofish_contracts.core import history
from mirofish_contracts.core.history import Call
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import FACTS, MARKER, Fault
from mirofish_contracts.llm import presets
from mirofish_contracts.llm.agents import Agents
from mirofish_contracts.llm.faults import EFFECTS, Effect
from mirofish_contracts.llm.recognition import echoes_in
from mirofish_contracts.llm.reply import Failure
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.pipeline.round_count import script_to_play


@dataclass
class _Hold:
    calls_left: int
    platform: str | None
    stage: str | None = None
    """That of the first call that was held."""


class Ledger:
    def __init__(self, marker: str, scenario: Scenario) -> None:
        self.marker = marker
        self.script = script_to_play(scenario)
        texts = [scenario.request, self.script.prose, *(each.text for each in scenario.documents)]
        self.echoes = echoes_in(text.replace(MARKER, marker) for text in texts)
        self.calls: list[Call] = []
        self.agents = Agents(self.script, marker)
        self._hold: _Hold | None = None
        self._per_stage: Counter[str] = Counter()
        self._kept_characters: Counter[str] = Counter()
        self._changed = threading.Condition()
        self.set_faults(self.script.faults)
        self.set_preset(self.script.provider)

    def set_preset(self, name: str | None) -> None:
        self.preset = presets.named(name) if name else presets.LENIENT

    def count_at(self, stage: str) -> int:
        return self._per_stage[stage]

    def faults_at(self, stage: str) -> list[Fault]:
        return [fault for fault in self._faults if fault.stage == stage]

    def set_faults(self, faults: tuple[Fault, ...]) -> None:
        """Replaces the faults, restarts their count of calls, and releases stalled calls."""
        with self._changed:
            self._faults = faults
            self._since_faults: Counter[str | None] = Counter()
            self._rate_limits: dict[str, tuple[float, Effect]] = {}
            self._changed.notify_all()

    def hold(self, call: int | None, platform: str | None) -> None:
        """Holds back that call from now, and later ones of its stage. None releases them."""
        with self._changed:
            self._hold = _Hold(call, platform) if call else None
            self._changed.notify_all()

    def wait_while_held(self, call: Call) -> None:
        with self._changed:
            if not (hold := self._hold) or hold.platform not in (None, call.platform):
                return
            hold.calls_left -= 1
            if hold.calls_left == 0:
                hold.stage = call.stage
            if call.stage == hold.stage:
                call.held = True
                self._changed.wait_for(lambda: self._hold is not hold)

    def record(self, stage: str, prompt: str, tokens: int) -> tuple[Call, Effect | None]:
        """Records a call as it arrives. Returns it, and the effect of the fault that hits it."""
        call = Call(stage=stage, tokens=tokens, facts=[fact for fact in FACTS if fact in prompt])
        with self._changed:
            call.at = time.monotonic()
            self._per_stage[stage] += 1
            is_early = self._per_stage[stage] <= history.PROMPTS_ALWAYS_KEPT
            has_room = is_early or self._kept_characters[stage] < history.PROMPT_BUDGET
            if has_room and stage not in history.STAGES_WITHOUT_PROMPTS:
                call.prompt = prompt[: history.LONGEST_PROMPT]
                self._kept_characters[stage] += len(call.prompt)
            self.calls.append(call)
            # A rate limit ends when it said it would, however often a client asks before.
            ends, effect = self._rate_limits.get(stage, (0, None))
            if call.at < ends:
                return call, effect
            self._since_faults.update([stage] if stage == "embedding" else [stage, None])
            for fault in self._faults:
                if fault.hits(stage, self._since_faults[fault.stage]):
                    effect = EFFECTS[fault.kind]
                    self._rate_limits[stage] = call.at + effect.retry_after, effect
                    return call, effect
        return call, None

    def fail(self, call: Call, effect: Effect, status: int | None) -> None:
        """Records that a fault failed the call. A stall blocks here until the fault is removed."""
        call.fault, call.status = effect.kind, None if effect.stalls else status
        if effect.stalls:
            with self._changed:
                self._changed.wait_for(lambda: all(f.kind != effect.kind for f in self._faults))

    def error_for(self, call: Call, effect: Effect | None, request: ChatRequest) -> Failure | None:
        """Returns and records the error that a fault makes of a request, if it makes one."""
        if effect and effect.delay:
            time.sleep(effect.delay)
        if effect and (failure := effect.error(request)):
            self.fail(call, effect, None if failure.breaks else failure.status)
            return failure
        return None
