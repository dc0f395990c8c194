"""What is kept of each scenario of a gate, so that `run --changed` can choose among them."""

from collections import defaultdict

from mirofish_contracts.core.data import Record
from mirofish_contracts.core.history import History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Start
from mirofish_contracts.engine.judge import Judgement, Key, Origin
from mirofish_contracts.stack.tracing import Line


class Play(Record):
    property: str
    origin: Origin
    scenario: str
    """As JSON, since few of them are ever read."""
    trusted: bool = False
    """Whether its starts are, which a scenario's JSON does not tell."""
    calls: int
    requests: int
    seconds: float
    steps: dict[str, str]
    """By kind of step, in their order: a bitmap in hexadecimal of the blocks that ran."""
    checked: list[Key]
    """Pairs of a contract and a place."""
    violations: list[Key]

    def load(self) -> Scenario:
        scenario = Scenario.model_validate_json(self.scenario)
        steps = (
            each.model_copy(update={"trusted": self.trusted}) if isinstance(each, Start) else each
            for each in scenario.steps
        )
        return scenario.model_copy(update={"steps": tuple(steps)})


class Plays(Record):
    """Scenarios, and the code that they ran."""

    blocks: list[Line] = []
    """The block that each bit of a bitmap stands for."""
    plays: list[Play] = []
    intended: dict[str, list[str]] = {}
    """Each property's contracts."""
    reading_limits: list[str] = []
    """The properties whose scenarios depend on the limits in the stack's source."""
    at_start: list[Line] = []
    """The blocks that ran outside any request, such as at the backend's start or shutdown."""
    elsewhere: list[Line] = []
    """The blocks that ran outside these scenarios, such as on the happy path."""

    def add(self, name: str, origin: Origin, history: History, judgement: Judgement) -> None:
        by_step: dict[str, set[Line]] = defaultdict(set)
        for act, lines in zip(history.acts, history.ran, strict=False):
            by_step[act.step.name] |= lines
        bits = self._bits(set[Line]().union(*by_step.values()))
        results = judgement.evidence.contracts.items()
        play = Play(
            property=name,
            origin=origin,
            scenario=history.scenario.key(),
            trusted=any(isinstance(e, Start) and e.trusted for e in history.scenario.steps),
            calls=len(history.calls),
            requests=sum(len(act.exchanges) for act in history.acts),
            seconds=round(max((act.ended for act in history.acts), default=0), 1),
            steps={k: f"{sum(1 << bits[e] for e in lines):x}" for k, lines in by_step.items()},
            checked=sorted({(each, place) for each, own in results for place in own.checked}),
            violations=sorted(judgement.violations),
        )
        self.plays.append(play)

    def absorb(self, other: "Plays") -> None:
        bits = self._bits({*other.blocks})
        moved = [1 << bits[each] for each in other.blocks]
        for play in other.plays:
            steps = {
                step: f"{sum(moved[bit] for bit in bits_of(int(bitmap, 16))):x}"
                for step, bitmap in play.steps.items()
            }
            self.plays.append(play.model_copy(update={"steps": steps}))
        self.intended |= other.intended
        self.reading_limits += other.reading_limits
        self.elsewhere = sorted({*self.elsewhere, *other.elsewhere})

    def ran_in(self, play: Play) -> set[Line]:
        return {self.blocks[bit] for each in play.steps.values() for bit in bits_of(int(each, 16))}

    def _bits(self, lines: set[Line]) -> dict[Line, int]:
        self.blocks += sorted(lines - {*self.blocks})
        return {line: bit for bit, line in enumerate(self.blocks)}


def bits_of(bitmap: int) -> list[int]:
    return [bit for bit, digit in enumerate(f"{bitmap:b}"[::-1]) if digit == "1"]
