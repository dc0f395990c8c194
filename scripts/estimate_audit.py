"""Prints the tables of `docs/estimate.md`: projection against fact for the MIRROR audit's runs.

Usage: python -m scripts.estimate_audit CHECKOUT_OF_THE_AUDIT
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.tools.estimate.memory import MIROFISH
from mirofish_contracts.tools.estimate.projection import Billing, Prices, plan_of, project

# The audit's DeepSeek runs were refused beyond this. No other run comes near its own window.
WINDOW = 163_840
PRICES = Prices(input=0.27, output=1.10)
CACHED_PRICE = 0.135
BILLED_DAY = "20260716"
# From reports/session_finals/SESSION_JOURNAL_2026-07-16.md.
BILLED_TOKENS, BILLED_HITS, BILLED_COST = 27.6e6, 0.829, 6.67


@dataclass
class Run:
    """The folder with a run's configuration. The audit names its files in several ways."""

    name: str
    folder: Path

    def read(self, pattern: str) -> Any:
        return next((json.loads(each.read_bytes()) for each in self.folder.glob(pattern)), None)

    def rows(self) -> list[list[dict[str, Any]]]:
        logs = sorted(self.folder.glob("actions_*.jsonl"))
        return [[*map(json.loads, each.read_text("utf-8").splitlines())] for each in logs]

    def log(self) -> str:
        return "".join(each.read_text("utf-8") for each in self.folder.glob("simulation.log"))

    def estimate(self, billing: Billing, platform: str | None = None) -> Estimate:
        """The projection from the plan and the personas, for the rounds that were played."""
        personas = self.read("*reddit*.json") or self.read("agent_profiles.json") or []
        played = self.read("*run_state.json")["current_round"]
        plan = plan_of(self.read("simulation_config.json"), played, personas)
        assert plan
        plan.platforms = (platform,) if platform else None
        estimate = Estimate(label=self.name, source="folder", window=WINDOW)
        project(estimate, plan, MIROFISH, billing)
        return estimate

    def logged_calls(self) -> int | None:
        """The turns with an action, and the calls that failed. None without action logs."""
        turns = 0
        for rows in self.rows():
            actions = [each for each in rows if "action_type" in each]
            opening = {each["action_args"].get("content") for each in actions if not each["round"]}
            # The runner logs the opening posts again in the first round that has a turn.
            own = [each for each in actions if each["action_args"].get("content") not in opening]
            turns += len({(each["round"], each["agent_id"]) for each in own})
        return turns + len(re.findall(r"^openai\.\w+Error", self.log(), re.M)) if turns else None

    def logged_actions(self) -> int:
        opening = self.read("simulation_config.json")["event_config"]["initial_posts"]
        # Twice on each of two platforms.
        return int(self.read("*run_state.json")["total_actions_count"] - 4 * len(opening))

    def overflow_round(self) -> int | None:
        """The round on Reddit at the time of the first refusal for length."""
        before, refusal, _ = self.log().partition("maximum context length")
        if not refusal:
            return None
        at = datetime.fromisoformat(re.findall(r"^(\S+ \S+,\d+) - camel", before, re.M)[-1])
        starts = (each for each in self.rows()[0] if each.get("event_type") == "round_start")
        return max(int(s["round"]) for s in starts if datetime.fromisoformat(s["timestamp"]) <= at)


def runs_in(audit: Path) -> list[Run]:
    configs = sorted(audit.glob("runs/MIRROR-*/outputs/**/simulation_config.json"))
    runs = [Run(each.relative_to(audit).parts[1], each.parent) for each in configs]
    return sorted(runs, key=lambda run: run.name.rpartition("-")[2])


def run_table(runs: list[Run]) -> Iterator[str]:
    yield "| Run | Calls | Logged | Overflow round | Logged | Tokens on Twitter | On Reddit |"
    yield "|---|---|---|---|---|---|---|"
    for run in runs:
        whole = run.estimate(Billing())
        first, last = (each or "never" for each in whole.ranges["overflow_round"])
        overflow = f"{whole.overflow_round or 'never'}"
        yield _row(
            run.name.removeprefix("MIRROR-"),
            whole.calls,
            run.logged_calls() or f"{run.logged_actions()} actions",
            overflow if first == last else f"{overflow} ({first} to {last})",
            (run.overflow_round() or "never") if run.log() else "no log",
            *(_millions(run.estimate(Billing(), each).tokens) for each in ("twitter", "reddit")),
        )


def day_totals(runs: list[Run], billing: Billing) -> dict[str, float]:
    estimates = [run.estimate(billing) for run in runs if run.name.endswith(BILLED_DAY)]
    figures = ("tokens", "cached_tokens", "cost")
    totals = {name: sum(getattr(each, name) for each in estimates) for name in figures}
    for side, end in enumerate(("low", "high")):
        totals[end] = sum(each.ranges["tokens"][side] or 0 for each in estimates)
    return totals


def bill_table(runs: list[Run]) -> Iterator[str]:
    cheaper = PRICES._replace(cached=CACHED_PRICE)
    day = day_totals(runs, Billing(PRICES))
    tokens = f"{_millions(day['tokens'])} ({_millions(day['low'])} to {_millions(day['high'])})"
    yield "| 16 July 2026 | Projected, four runs | Billed, whole day |"
    yield "|---|---|---|"
    yield _row("Tokens", tokens, _millions(BILLED_TOKENS))
    yield _row("Cached", f"{day['cached_tokens'] / day['tokens']:.1%}", f"{BILLED_HITS:.1%}")
    cached, hits = f"--price-cached {CACHED_PRICE}", f"--cache-hits {BILLED_HITS:.1%}"
    for title, billing in {
        f"Cost with `--price-in {PRICES.input} --price-out {PRICES.output:.2f}`": Billing(PRICES),
        f"Also with `{cached}`": Billing(cheaper),
        f"Also with `{hits}`": Billing(cheaper, BILLED_HITS),
    }.items():
        yield _row(title, f"${day_totals(runs, billing)['cost']:.2f}", f"${BILLED_COST}")


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _millions(tokens: float | None) -> str:
    return f"{(tokens or 0) / 1e6:.1f}M"


if __name__ == "__main__":
    if len(sys.argv) != 2 or not (found := runs_in(Path(sys.argv[1]))):
        sys.exit("Name a checkout of the MIRROR audit, with its runs in runs/MIRROR-*.")
    print(*run_table(found), "", *bill_table(found), sep="\n")
