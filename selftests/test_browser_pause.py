"""A run waits for a slow page. Nothing here starts a browser."""

import contextlib
import math

import pytest
from test_api_live import started

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import PREPARED, AwaitEnd, Start
from mirofish_contracts.drivers.browser.pause import RunPause
from mirofish_contracts.drivers.player import play
from mirofish_contracts.pipeline.transitions import run_state
from mirofish_contracts.stack.base import Stack

ROUNDS = 40
RUN = Scenario(script=Script(agents=1, pace=0.05), steps=(*PREPARED, Start(max_rounds=ROUNDS)))


@pytest.fixture(scope="module")
def reference():
    with started(Settings()) as (stack, model):
        yield stack, model


@pytest.mark.parametrize("owned", [True, False])
def test_a_paused_run_outlasts_one_that_began_later_and_then_ends_well(reference, owned):
    stack, model = reference
    with (
        contextlib.closing(Stack(Settings(), stack.url)) as running,
        play(RUN, stack if owned else running, model, lambda: math.inf) as session,
    ):
        with RunPause(session).applied():
            # The second run stands for a page that takes as long as a whole run.
            with play(RUN, stack, model, lambda: math.inf) as clock:
                clock.act_out(AwaitEnd())
            assert session.state() == "running"
            assert max(call.turn for call in session.calls("agent")) < ROUNDS
        assert run_state(session.history, session.act_out(AwaitEnd())) == "completed"


def test_a_lifted_pause_lets_the_run_go_on(reference):
    with play(RUN, *reference, lambda: math.inf) as session:
        pause = RunPause(session)
        with pause.applied():
            assert session.until(lambda: pause.is_paused, 60)
            with pause.lifted():
                assert session.until(lambda: session.state() == "completed", 60)
