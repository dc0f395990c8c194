"""The laws of a world, each on a literal history that keeps it and on one that does not."""

import json

import pytest
from histories import CONTRACTS, act, ended, history, ok, started, verdict

from mirofish_contracts.model import routes, world
from mirofish_contracts.model.history import Call
from mirofish_contracts.model.markers import entity_name
from mirofish_contracts.model.observations import PageWords, Shutdown
from mirofish_contracts.model.scenario import Document
from mirofish_contracts.model.script import World
from mirofish_contracts.model.steps import Build, Prepare, Report, Start, Upload
from mirofish_contracts.model.world import word
from mirofish_contracts.model.world_steps import (
    Neighbour,
    Question,
    ReadReportPage,
    ReadViews,
    ShutDownBackend,
)

MARKER = "mfc0000000000"
NAMES = [entity_name(number, MARKER) for number in range(2)]


def in_a_world(*acts, **more):
    return history(*acts, script={"agents": 2, "world": World(sections=2)}, **more)


def asked(exchange, **sent):
    return exchange.model_copy(update={"sent": sent})


def upload():
    ontology = {
        f"{kind}_types": [
            {"name": name, "description": word(f"{kind}type", n)} for n, name in enumerate(names)
        ]
        for kind, names in (("entity", world.ENTITY_TYPES), ("edge", world.EDGE_TYPES))
    }
    return act(Upload(), ok(routes.UPLOAD, ontology=ontology))


def build(source="0", target="1"):
    nodes = [{"uuid": str(n), "name": NAMES[n], "labels": [world.type_of(n)]} for n in range(2)]
    edge = {"source_node_uuid": source, "target_node_uuid": target, "name": "KNOWS"}
    return act(Build(), ok(routes.GRAPH, nodes=nodes, edges=[edge | {"fact": word("fact", 0)}]))


def prepare(personas):
    agents = [{"agent_id": n, "entity_name": NAMES[n], "activity_level": 1.0} for n in range(2)]
    profiles = [
        world.profile_of(own, MARKER) | {"name": name}
        for own, name in zip(personas, NAMES, strict=True)
    ]
    events = {"hot_topics": [word("hottopic")], "narrative_direction": word("narrative")}
    events["initial_posts"] = [
        post | {"poster_agent_id": 0} for post in world.opening_posts(MARKER)[1:]
    ]
    config = ok(routes.CONFIG, agent_configs=agents, event_config=events)
    return act(Prepare(), config, ok(routes.PROFILES, profiles=profiles))


def configured(**habits):
    agents = [{"agent_id": n, "entity_name": NAMES[n], **habits} for n in range(2)]
    return act(
        Prepare(), ok(routes.CONFIG, agent_configs=agents, time_config={"minutes_per_round": 720})
    )


def played(*views, turns=2, habits=None, then=(), calls=()):
    """Two rounds on Twitter, in each of which both residents post."""
    posts = [
        Call(
            stage="agent",
            at=21,
            agent=name,
            platform="twitter",
            turn=turn,
            action="create_post",
            description=name,
            reply=json.dumps({"content": word("post", n, 0, turn)}),
            words=[word("post", n, 0, 1)] * (turn > 1),
        )
        for turn in range(1, turns + 1)
        for n, name in enumerate(NAMES)
    ]
    run = started(2, Start(platform="twitter")), ended()
    return in_a_world(
        configured(**habits or {}), *run, *then, act(ReadViews(), *views), calls=[*posts, *calls]
    )


def logged(n, turn):
    who = {"agent_id": n, "agent_name": NAMES[n], "platform": "twitter", "round_num": turn}
    return who | {
        "action_type": "CREATE_POST",
        "action_args": {"content": word("post", n, 0, turn)},
    }


LOG = [logged(n, turn) for turn in (1, 2) for n in range(2)]


@pytest.mark.parametrize(("sent", "expected"), [((0, 1), "held"), ((1,), "lost")])
def test_documents(sent, expected):
    files = tuple(Document(name=f"{n}.txt", text=word("line", n)) for n in range(2))
    calls = [Call(stage="ontology", at=1, prompt=f"{word('line', 0)} {word('line', 1)}")]
    calls += [Call(stage="extraction", at=11, prompt=word("line", n)) for n in sent]
    judged = in_a_world(upload(), build(), calls=calls, scenario={"documents": files})
    assert verdict("conserved.documents", judged) == expected


@pytest.mark.parametrize(("ends", "expected"), [("01", "held"), ("10", "misplaced")])
def test_graph(ends, expected):
    calls = [Call(stage="extraction", at=11, reply=word("fact", 0))]
    assert verdict("conserved.graph", in_a_world(upload(), build(*ends), calls=calls)) == expected


@pytest.mark.parametrize(("personas", "expected"), [((0, 1), "held"), ((1, 0), "lost misplaced")])
def test_agents(personas, expected):
    assert verdict("conserved.agents", in_a_world(build(), prepare(personas))) == expected


@pytest.mark.parametrize(
    ("log", "expected"), [(LOG, "held"), (LOG[1:], "lost"), (LOG + LOG[:2], "repeated")]
)
def test_actions(log, expected):
    assert verdict("conserved.actions", played(ok(routes.ACTIONS, actions=log))) == expected


@pytest.mark.parametrize(("speaker", "expected"), [(1, "held"), (0, "lost")])
def test_interviews(speaker, expected):
    answer = ok(routes.INTERVIEW, agent_id=1, response=word("answer", speaker, 1))
    question = act(Question(agents=(1,)), asked(answer, prompt=word("question", 1)))
    heard = Call(stage="interview", at=31, description=NAMES[1], words=[word("question", 1)])
    assert verdict("conserved.interviews", played(then=[question], calls=[heard])) == expected


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda text: text, "held"),
        (lambda text: text.partition(word("title", 1))[0], "lost"),
        (lambda text: "\n".join(e for e in text.split("\n") if not e.startswith("Action")), "lost"),
    ],
)
def test_report(edit, expected):
    sections = [line for n in range(2) for line in (word("title", n), *world.section_lines(n))]
    text = "\n".join([word("heading", 0), word("heading", 1), *sections])
    calls = [Call(stage="section", at=1, words=[word("title", n)]) for n in range(2)]
    calls.append(Call(stage="outline", at=1))
    report = act(Report(), ok(routes.REPORT, markdown_content=edit(text)))
    assert verdict("conserved.report", in_a_world(report, calls=calls)) == expected


@pytest.mark.parametrize(("kept", "expected"), [(None, "held"), (-1, "lost")])
def test_a_report_with_the_stacks_own_outline(kept, expected):
    lines = world.section_lines(0)
    text = "\n".join([word("heading", 0), word("heading", 1), "## Verdict", *lines[:kept]])
    calls = [Call(stage="section", at=1, reply="\n".join(lines))]
    report = act(Report(), ok(routes.REPORT, markdown_content=text))
    found = CONTRACTS["conserved.report"](in_a_world(report, calls=calls))
    about_text = [each for each in found if each.place == "section text at the report"]
    assert getattr(about_text[-1], "cause", "held") == expected


@pytest.mark.parametrize(("found", "expected"), [(LOG[::2], "held"), (LOG, "disagree")])
def test_views(found, expected):
    filtered = asked(ok(routes.ACTIONS, actions=found), agent_id=0)
    assert verdict("agreed.views", played(ok(routes.ACTIONS, actions=LOG), filtered)) == expected


@pytest.mark.parametrize(("turns", "expected"), [(1, "held"), (2, "ignored")])
def test_settings(turns, expected):
    half_a_day = {"activity_level": 1.0, "active_hours": list(range(12))}
    assert verdict("effective.settings", played(turns=turns, habits=half_a_day)) == expected


@pytest.mark.parametrize(("strangers", "expected"), [([], "held"), (["mfc1111111111"], "leak")])
def test_projects(strangers, expected):
    calls = [Call(stage="profile", at=15, strangers=strangers)]
    judged = in_a_world(act(Neighbour()), act(ReadViews()), calls=calls)
    assert verdict("apart.projects", judged) == expected


@pytest.mark.parametrize(("left", "expected"), [(0, "held"), (1, "still-running")])
def test_shutdown(left, expected):
    seen = Shutdown(exited=True, runners_left=left, calls_after=9 * left).model_dump()
    judged = history(
        started(),
        act(ShutDownBackend(), seen=seen, runners_before=1),
        calls=[Call(stage="agent", at=5)],
    )
    assert verdict("stop.halts-on-shutdown", judged) == expected


@pytest.mark.parametrize(("shown", "expected"), [(2, "held"), (1, "text-missing")])
def test_the_report_page(shown, expected):
    words = [word("text", 0, n) for n in range(2)]
    report = ok(routes.REPORT, markdown_content=" ".join(words))
    page = act(ReadReportPage(), report, seen=PageWords(words=words[:shown]).model_dump())
    assert verdict("ui.matches-api", in_a_world(page)) == expected
