"""How far a run has come, and about how long the rest will take."""

from collections.abc import Collection, Iterable, Mapping

from mirofish_contracts.core.plan import Property
from mirofish_contracts.core.text import count, line
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder


class Progress:
    def __init__(self, shared: SharedFolder, *, nightly: bool) -> None:
        self._shared, self._nightly = shared, nightly
        self._begun_at: dict[str, float] = {}

    def line(self, elapsed: float) -> str:
        evidence = self._shared.evidence()
        selected = [each for each in self._shared.properties() if each.selected]
        running = {
            name: elapsed - self._begun_at.setdefault(name, elapsed)
            for name, end in self._shared.claims().items()
            if end
        }
        left = seconds_left(selected, evidence.property_seconds, running, elapsed)
        budget = self._shared.time_left()
        left = budget if self._nightly else left and min(left, budget)
        found = sum(len(result.violations) for result in evidence.contracts.values())
        names = ", ".join(name.partition("::")[2] for name in running)
        return line(
            f"[{_clock(elapsed)}{f', about {_clock(left)} left' if left else ''}] "
            f"{len(evidence.property_seconds)} of {len(selected)} properties, "
            f"{count(found, 'violation')}; running {names}"
        )


def seconds_left(
    properties: Iterable[Property],
    finished: Collection[str],
    running_for: Mapping[str, float],
    elapsed: float,
) -> float | None:
    """Estimates the rest from each property's usual length. None until some work is done."""
    done = whole = 0.0
    for each in properties:
        whole += each.seconds
        under_way = min(running_for.get(each.name, 0), 0.9 * each.seconds)
        done += each.seconds if each.name in finished else under_way
    return elapsed * (whole - done) / done if done else None


def _clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes}:{rest:02}"
