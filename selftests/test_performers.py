"""Every step can be read from a stored scenario, and has a performer."""

import contextlib
import importlib
import math
import pkgutil

import pytest

from mirofish_contracts import drivers
from mirofish_contracts.core import steps
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.scenario import STEP_MODULES, Scenario
from mirofish_contracts.core.script import Fault, Script
from mirofish_contracts.core.settings import Settings, Timing
from mirofish_contracts.drivers.player import PERFORMERS, play
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.launcher import LaunchedStack


def modules_of(package):
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return {package, *(importlib.import_module(each.name) for each in found)}


def members_of(package):
    return [each for module in modules_of(package) for each in vars(module).values()]


def test_every_module_of_steps_is_listed():
    assert modules_of(steps) == set(STEP_MODULES)


def test_every_step_has_a_performer():
    classes = {each for each in members_of(steps) if isinstance(each, type)}
    built_in = {each for each in classes if issubclass(each, steps.Step) and "name" in vars(each)}
    # Of the built-in steps, only `StartAgain` relies on its base's performer.
    assert built_in - PERFORMERS.keys() == {steps.StartAgain}
    assert len({each.name for each in built_in}) == len(built_in)


def test_every_performer_is_in_the_table():
    """This fails if its module is not listed, or if its step has a second performer."""
    tagged = {each for each in members_of(drivers) if hasattr(each, "performed_step")}
    assert tagged - set(PERFORMERS.values()) == set()


class ForkRead(steps.Get):
    name = "fork-read"


class Unknown(steps.Step):
    name = "fork-unknown"


@pytest.fixture
def history_of(provider):
    """Plays steps against the provider's server, which has none of a stack's routes."""
    stack = Stack(Settings(), provider.url)

    def history_of(*each):
        with play(Scenario(steps=each), stack, provider.model, lambda: math.inf) as session:
            return session.history

    yield history_of
    stack.close()


def test_an_extension_s_step_is_stored_by_name_and_performed_like_its_base(history_of):
    history = history_of(ForkRead(path="/nothing"), steps.AwaitEnd())
    assert Scenario.model_validate_json(history.scenario.key()) == history.scenario
    read, wait = history.acts
    assert (read.outcome, wait.outcome) == ("failed", "skipped")
    assert read.detail.startswith("GET /nothing answered 404")


def test_a_step_without_a_performer_is_an_input_error(history_of):
    with pytest.raises(InputError, match="Unknown does nothing"):
        history_of(Unknown())


def test_agent_calls_that_arrive_during_the_start_are_counted_once(provider):
    script = Script(agents=1, faults=(Fault(kind="stall", stage="agent"),))
    scenario = Scenario(script=script, steps=(*steps.PREPARED, steps.Start(platform="reddit")))
    settings = Settings(timing=Timing(runner_load=0.2))
    with (
        contextlib.closing(LaunchedStack(settings, provider.url)) as stack,
        play(scenario, stack, provider.model, lambda: math.inf) as session,
    ):
        assert session.until(lambda: session.calls("agent"), 60)
        outcomes = [session.act_out(steps.AwaitAgents()).outcome for _ in range(2)]
    assert outcomes == ["done", "timeout"]
