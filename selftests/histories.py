"""Helpers to write a literal history, and to get a contract's verdict on it."""

import contracts  # noqa: F401  (it registers them)
from mirofish_contracts.core.contract import CONTRACTS, Broken, Held, Unsure
from mirofish_contracts.core.history import Act, Call, Exchange, HappyPathAnswers, History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import ENTITY_TYPE, Script
from mirofish_contracts.core.steps import AwaitEnd, Build, Prepare, Start, Upload
from mirofish_contracts.pipeline import routes

# Each act takes ten seconds, so the act with index 3 lasts from 30 to 40.
ACT_SECONDS = 10


def ok(route, **data):
    return Exchange(route=route, body={"success": True, "data": data})


def error(route, status, reason):
    return Exchange(route=route, status=status, body={"success": False, "error": reason})


def act(step, *exchanges, **fields):
    return Act(step=step, exchanges=list(exchanges), **fields)


def history(*acts, calls=(), script=None, scenario=None, **fields):
    acts = [each.model_copy(deep=True) for each in acts]
    for index, each in enumerate(acts):
        each.began, each.ended = index * ACT_SECONDS, (index + 1) * ACT_SECONDS
        for number, exchange in enumerate(each.exchanges):
            exchange.at = exchange.ended = each.began + 1 + number / 10
    steps = tuple(each.step for each in acts)
    whole = Scenario(**{"steps": steps, "script": Script(**script or {})} | (scenario or {}))
    return History(scenario=whole, acts=acts, calls=list(calls), **fields)


def healthy(*acts, calls=()):
    """What the stack answered on the happy path. Give an act twice for two passes."""
    answers = HappyPathAnswers()
    for each in acts:
        answers.learn(each, calls)
    return answers


def uploaded(*types):
    ontology = {"entity_types": [{"name": name} for name in types or ["Person", ENTITY_TYPE]]}
    return act(Upload(), ok(routes.UPLOAD, ontology=ontology))


def built(nodes=3, edges=(), **task):
    graph = ok(routes.GRAPH, nodes=[{"name": n} for n in range(nodes)], edges=list(edges))
    return act(Build(), ok(routes.BUILD_TASK, status="completed", **task), graph)


def config(hours=72, minutes=60, agents=3, **agent_fields):
    times = {"total_simulation_hours": hours, "minutes_per_round": minutes}
    return ok(routes.CONFIG, time_config=times, agent_configs=[agent_fields] * agents)


def prepared(agents=3, stored=None, **task):
    return act(
        Prepare(),
        ok(routes.PREPARE_TASK, status="completed", **task),
        stored or config(agents=agents),
        ok(routes.PROFILES, profiles=[{}] * agents),
    )


READY = (uploaded(), built(), prepared())


def started(rounds=72, step=None, **data):
    return act(step or Start(), ok(routes.START, total_rounds=rounds, **data))


def status(runner_status, **data):
    return ok(routes.RUN_STATUS, runner_status=runner_status, **data)


def ended(runner_status="completed", *views, **data):
    return act(AwaitEnd(), status(runner_status, **data), *views)


def turns(count, *, agents=1, at=41, **fields):
    return [
        Call(stage="agent", at=at, agent=f"agent {agent}", turn=turn, **fields)
        for turn in range(1, count + 1)
        for agent in range(agents)
    ]


def verdict(contract_id, judged):
    """Returns the causes, joined by spaces, or else `unsure`, `held` or `silent`."""
    findings = CONTRACTS[contract_id](judged)
    if causes := sorted({each.cause for each in findings if isinstance(each, Broken)}):
        return " ".join(causes)
    kinds = {type(each) for each in findings}
    return "unsure" if Unsure in kinds else "held" if Held in kinds else "silent"
