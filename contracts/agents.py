"""The population survives from the graph to the run."""

from collections.abc import Iterator

from contracts.reading.jobs import profiles
from contracts.reading.runs import agent_calls, ended_run, is_overbooked, is_undisturbed, turns
from contracts.reading.values import admits_trouble, number, rows
from mirofish_contracts.model import routes
from mirofish_contracts.model.history import History
from mirofish_contracts.model.judging import Broken, Finding, Held, Unsure, contract
from mirofish_contracts.model.steps import AwaitEnd, Build, Prepare


@contract(
    "agents.count-conserved",
    "N entities give N profiles and N agent configs, or a refusal, or a stated cut.",
    boundary="graph -> prepare",
    behind="prepare",
)
def count_conserved(history: History) -> Iterator[Finding]:
    population = history.scenario.script.agents
    build, prepare = history.act(Build), history.act(Prepare)
    if not (population and history.scenario.has(Prepare) and is_undisturbed(history)):
        return
    place = "thousands" if population >= 1000 else "hundreds" if population >= 100 else "a few"
    if not (build and prepare) or prepare.outcome == "timeout":
        yield Held(place) if build and build.outcome == "failed" else Unsure(history.obstacle())
        return
    if prepare.outcome == "skipped":
        counts = {"expected agents": prepare.data(routes.PREPARE).get("expected_entities_count")}
    else:
        configs = rows(prepare.data(routes.CONFIG).get("agent_configs"))
        counts = {"profiles": len(profiles(prepare)), "agent configs": len(configs)}
    conserved = set(counts.values()) == {population}
    if conserved or prepare.outcome == "failed" or admits_trouble(build, prepare):
        yield Held(place)
    else:
        result = " and ".join(f"{count} {name}" for name, count in counts.items())
        seen = f"{population} entities gave {result}, and no view states a cut"
        yield Broken("counts-differ", seen, place)


@contract(
    "agents.within-population",
    "No more agents are scheduled than exist.",
    boundary="prepare -> runner",
    behind="run",
)
def within_population(history: History) -> Iterator[Finding]:
    if not (is_overbooked(history) and history.scenario.has(AwaitEnd)):
        return
    prepare, run = history.act(Prepare), ended_run(history)
    taken = turns(agent_calls(history))
    if prepare and prepare.outcome == "failed":
        yield Held()
        return
    if run and not taken and run[2].data(routes.RUN_STATUS).get("runner_status") == "failed":
        yield Broken("run-fails", "the run failed before any agent had acted")
        return
    if not run or not taken:
        yield Unsure(history.obstacle())
        return
    start, _, end = run
    status, population = end.data(routes.RUN_STATUS), history.scenario.script.agents
    logged = [row.get("round_num") for row in rows(end.data(routes.ACTIONS).get("actions"))]
    claims = [status.get("current_round"), status.get("total_rounds"), *logged]
    rounds = max(number(each) or 0 for each in claims)
    places = population * (2 if start.platform == "parallel" else 1)
    if rounds and (len(taken) > places or max(taken.values()) > rounds):
        seen = f"{taken.total()} turns were taken in {rounds:g} rounds by {population} agents"
        yield Broken("overbooked", seen)
    else:
        yield Held()
