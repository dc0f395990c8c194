"""The suite on a real MiroFish, whose installed checkout is named in MIROFISH_STACK."""

import contextlib
import os
from pathlib import Path

import pytest
from command import command

from contracts.capacity import growths
from mirofish_contracts.core.settings import Limits, Settings
from mirofish_contracts.engine.executor import Executor
from strategies.run import long_run

STACK = os.environ.get("MIROFISH_STACK")
pytestmark = pytest.mark.skipif(not STACK, reason="MIROFISH_STACK names no checkout")


def test_the_gate_reaches_every_verdict(tmp_path):
    run = command(tmp_path, "run", "-n2", f"--stack={Path(STACK).resolve()}", seconds=1800)
    assert [doubt for each in run.report["contracts"].values() for doubt in each["doubts"]] == []
    assert run.report["errors"] == run.report["unrecognised_calls"] == []
    assert run.status in (0, 1)


def test_a_short_run_projects_the_real_overflow():
    def growth(turns):
        scenario = long_run(Limits(context_window=20_000, memory_turns=turns))
        return growths(executor.run(scenario))

    with contextlib.closing(Executor(Settings(stack=STACK))) as executor:
        short, whole = growth(12), growth(50)
    if any(each.forgets for each in whole):
        pytest.skip("this stack bounds its agents' memory, so nothing overflows")
    projected, real = [each.projected_round() for each in short], [e.overflow_turn for e in whole]
    print(f"projected {projected}, overflowed at {real}")
    assert real
    assert projected == pytest.approx(real, rel=0.15)
