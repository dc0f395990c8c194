"""Every entity of the graph becomes an agent, and no more agents act than exist."""

from collections import Counter
from collections.abc import Iterator

from contracts.support.crashes import refusal_of_input
from contracts.support.disclosure import admits_trouble, unclear
from contracts.support.jobs import agent_counts
from contracts.support.runs import ended_run, is_overbooked, is_undisturbed
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import number, rows
from mirofish_contracts.core.steps import AwaitEnd, Build, Prepare, Start
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import agent_calls, run_state, turns


@contract(
    "agents.count-conserved",
    "N entities give N personas and N agent configs, or the stack refuses or reports the cut.",
    boundary="graph -> prepare",
    behind="prepare",
    causes=("counts-differ", "crashed"),
    must_reach=("a few",),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="It prepares graphs of up to thousands of entities, and counts the agents.",
        why="The user is not told that a part of the population is missing.",
        fix="Keep every entity, refuse, or say how many were cut.",
        steps=("prepare", "build"),
        input="occasional",
    ),
)
def count_conserved(history: History) -> Iterator[Finding]:
    population = history.scenario.script.agents
    jobs = [*history.acts_of(Build), *history.acts_of(Prepare)]
    if not (population and Prepare() in history.scenario.steps and is_undisturbed(history)):
        return
    place = "thousands" if population >= 1000 else "hundreds" if population >= 100 else "a few"
    if failed := next((act for act in jobs if act.outcome == "failed"), None):
        yield refusal_of_input(history, failed, place)
        return
    prepare = history.act(Prepare)
    if not prepare or prepare.outcome == "timeout" or prepare.last(routes.ENTITIES):
        yield Unsure(history.obstacle())
        return
    counts = agent_counts(prepare)
    lost = max(abs(population - count) for count in counts.values())
    admitted = not lost or admits_trouble(history, *jobs, figure=lost)
    result = " and ".join(f"{count} {name}" for name, count in counts.items())
    seen = f"{population} entities gave {result}"
    if admitted:
        yield Held(place)
    elif admitted is None:
        yield unclear(history, seen)
    else:
        extent = {f"agents lost of {population}": lost}
        yield Broken("counts-differ", f"{seen}, and no answer reports a cut", place, extent=extent)


@contract(
    "agents.within-population",
    "No more agents are scheduled than exist.",
    boundary="prepare -> runner",
    behind="run",
    causes=("run-fails", "overbooked", "crashed"),
    help=Help(
        harm="spends",
        tries="The model asks for more active agents an hour than exist, and the run is played.",
        why="The run may fail before it begins, or pay for turns that nobody planned.",
        fix="Bound the active agents by the population.",
        steps=("prepare", "await-end"),
        input="occasional",
    ),
)
def within_population(history: History) -> Iterator[Finding]:
    if not (is_overbooked(history) and history.scenario.has(AwaitEnd)):
        return
    prepare, run = history.act(Prepare), ended_run(history)
    taken = turns(agent_calls(history))
    if prepare and prepare.outcome == "failed":
        yield refusal_of_input(history, prepare, stages=["time-config"])
    elif run and taken:
        yield _judge_turns(history, taken, run.step, run.end)
    elif run and run_state(history, run.end) == "failed":
        yield Broken("run-fails", "the run failed before any agent had acted")
    else:
        yield Unsure(history.obstacle())


def _judge_turns(history: History, taken: Counter[str], start: Start, end: Act) -> Finding:
    status, population = end.data(routes.RUN_STATUS), history.scenario.script.agents
    logged = [row.get("round_num") for row in rows(end.data(routes.ACTIONS).get("actions"))]
    claims = [status.get("current_round"), status.get("total_rounds"), *logged]
    rounds = max(number(each) or 0 for each in claims)
    accounts = population * (2 if start.platform == "parallel" else 1)
    if rounds and (len(taken) > accounts or max(taken.values()) > rounds):
        seen = f"{taken.total()} turns were taken in {rounds:g} rounds by {population} agents"
        return Broken("overbooked", seen)
    return Held()
