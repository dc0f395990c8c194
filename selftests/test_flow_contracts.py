"""The contracts that follow canaries, on literal histories that keep them and that do not."""

import json

import pytest
from histories import CONTRACTS, act, ended, history, ok, started, verdict

from mirofish_contracts.core.history import Call, Exchange
from mirofish_contracts.core.markers import entity_name
from mirofish_contracts.core.observations import Choice, Feed, PageWords, Shutdown
from mirofish_contracts.core.scenario import Document
from mirofish_contracts.core.script import Canaries
from mirofish_contracts.core.steps import Build, Prepare, PrepareAgain, Report, Start, Upload
from mirofish_contracts.core.steps.browser import Ask, Read
from mirofish_contracts.core.steps.canaries import (
    Neighbour,
    Question,
    ReadReportPage,
    ReadViews,
    Reset,
    ShutDownBackend,
)
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.answers import tool_call
from mirofish_contracts.pipeline.canaries import canary
from mirofish_contracts.pipeline.flows import FLOWS, ONCE, ORDERED, Flow

MARKER = "mfc0000000000"
NAMES = [entity_name(number, MARKER) for number in range(2)]


def with_canaries(*acts, **more):
    return history(*acts, script={"agents": 2, "canaries": Canaries(sections=2)}, **more)


def asked(exchange, **sent):
    return exchange.model_copy(update={"sent": sent})


def upload():
    ontology = {
        f"{kind}_types": [
            {"name": name, "description": canary(f"{kind}type", n)} for n, name in enumerate(names)
        ]
        for kind, names in (("entity", canaries.ENTITY_TYPES), ("edge", canaries.EDGE_TYPES))
    }
    return act(Upload(), ok(routes.UPLOAD, ontology=ontology))


def build(source="0", target="1"):
    nodes = [{"uuid": str(n), "name": NAMES[n], "labels": [canaries.type_of(n)]} for n in range(2)]
    edge = {"source_node_uuid": source, "target_node_uuid": target, "name": "KNOWS"}
    return act(Build(), ok(routes.GRAPH, nodes=nodes, edges=[edge | {"fact": canary("fact", 0)}]))


def prepare(personas):
    agents = [{"agent_id": n, "entity_name": NAMES[n], "activity_level": 1.0} for n in range(2)]
    profiles = [
        canaries.profile_of(own, MARKER) | {"name": name}
        for own, name in zip(personas, NAMES, strict=True)
    ]
    events = {"hot_topics": [canary("hottopic")], "narrative_direction": canary("narrative")}
    events["initial_posts"] = [
        post | {"poster_agent_id": 0} for post in canaries.opening_posts(MARKER)[1:]
    ]
    config = ok(routes.CONFIG, agent_configs=agents, event_config=events)
    return act(Prepare(), config, ok(routes.PROFILES, profiles=profiles))


def configured(**habits):
    agents = [{"agent_id": n, "entity_name": NAMES[n], **habits} for n in range(2)]
    return act(
        Prepare(), ok(routes.CONFIG, agent_configs=agents, time_config={"minutes_per_round": 720})
    )


def finished_run(*views, turns=2, habits=None, then=(), calls=()):
    """Two rounds on Twitter, in each of which both agents post."""
    posts = [
        Call(
            stage="agent",
            at=21,
            agent=name,
            platform="twitter",
            turn=turn,
            action="create_post",
            description=name,
            reply=json.dumps({"content": canary("post", n, 0, turn)}),
            words=[canary("post", n, 0, 1)] if turn > 1 else [],
        )
        for turn in range(1, turns + 1)
        for n, name in enumerate(NAMES)
    ]
    run = started(2, Start(platform="twitter")), ended()
    return with_canaries(
        configured(**habits or {}), *run, *then, act(ReadViews(), *views), calls=[*posts, *calls]
    )


def logged(n, turn):
    who = {"agent_id": n, "agent_name": NAMES[n], "platform": "twitter", "round_num": turn}
    return who | {
        "action_type": "CREATE_POST",
        "action_args": {"content": canary("post", n, 0, turn)},
    }


LOG = [logged(n, turn) for turn in (1, 2) for n in range(2)]


@pytest.mark.parametrize(("sent", "expected"), [((0, 1), "held"), ((1,), "lost")])
def test_documents(sent, expected):
    files = tuple(Document(name=f"{n}.txt", text=canary("line", n)) for n in range(2))
    calls = [Call(stage="ontology", at=1, prompt=f"{canary('line', 0)} {canary('line', 1)}")]
    calls += [Call(stage="extraction", at=11, prompt=canary("line", n)) for n in sent]
    judged = with_canaries(upload(), build(), calls=calls, scenario={"documents": files})
    assert verdict("conserved.documents", judged) == expected


@pytest.mark.parametrize(("ends", "expected"), [("01", "held"), ("10", "misplaced")])
def test_graph(ends, expected):
    calls = [Call(stage="extraction", at=11, reply=canary("fact", 0))]
    assert (
        verdict("conserved.graph", with_canaries(upload(), build(*ends), calls=calls)) == expected
    )


@pytest.mark.parametrize(("personas", "expected"), [((0, 1), "held"), ((1, 0), "lost misplaced")])
def test_agents(personas, expected):
    assert verdict("conserved.agents", with_canaries(build(), prepare(personas))) == expected


@pytest.mark.parametrize(
    ("log", "expected"), [(LOG, "held"), (LOG[1:], "lost"), (LOG + LOG[:2], "repeated")]
)
def test_actions(log, expected):
    assert verdict("conserved.actions", finished_run(ok(routes.ACTIONS, actions=log))) == expected


@pytest.mark.parametrize(("speaker", "expected"), [(1, "held"), (0, "lost")])
def test_interviews(speaker, expected):
    answer = ok(routes.INTERVIEW, agent_id=1, response=canary("answer", speaker, 1))
    question = act(Question(agents=(1,)), asked(answer, prompt=canary("question", 1)))
    heard = Call(stage="interview", at=31, description=NAMES[1], words=[canary("question", 1)])
    assert verdict("conserved.interviews", finished_run(then=[question], calls=[heard])) == expected


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda text: text, "held"),
        (lambda text: text.partition(canary("title", 1))[0], "lost"),
        (lambda text: "\n".join(e for e in text.split("\n") if not e.startswith("Action")), "lost"),
    ],
)
def test_report(edit, expected):
    sections = [line for n in range(2) for line in (canary("title", n), *canaries.section_lines(n))]
    text = "\n".join([canary("heading", 0), canary("heading", 1), *sections])
    calls = [Call(stage="section", at=1, words=[canary("title", n)]) for n in range(2)]
    calls.append(Call(stage="outline", at=1))
    report = act(Report(), ok(routes.REPORT, markdown_content=edit(text)))
    assert verdict("conserved.report", with_canaries(report, calls=calls)) == expected


@pytest.mark.parametrize(("kept", "expected"), [(None, "held"), (-1, "lost")])
def test_a_report_with_the_stacks_own_outline(kept, expected):
    lines = canaries.section_lines(0)
    text = "\n".join([canary("heading", 0), canary("heading", 1), "## Verdict", *lines[:kept]])
    calls = [Call(stage="section", at=1, reply="\n".join(lines))]
    report = act(Report(), ok(routes.REPORT, markdown_content=text))
    found = CONTRACTS["conserved.report"](with_canaries(report, calls=calls))
    about_text = [each for each in found if each.place == "section text at the report"]
    assert getattr(about_text[-1], "cause", "held") == expected


@pytest.mark.parametrize(("found", "expected"), [(LOG[::2], "held"), (LOG, "disagree")])
def test_views(found, expected):
    filtered = asked(ok(routes.ACTIONS, actions=found), agent_id=0)
    assert (
        verdict("agreed.views", finished_run(ok(routes.ACTIONS, actions=LOG), filtered)) == expected
    )


@pytest.mark.parametrize(("turns", "expected"), [(1, "held"), (2, "ignored")])
def test_settings(turns, expected):
    half_a_day = {"activity_level": 1.0, "active_hours": list(range(12))}
    assert verdict("effective.settings", finished_run(turns=turns, habits=half_a_day)) == expected


@pytest.mark.parametrize(("other_markers", "expected"), [([], "held"), (["mfc1111111111"], "leak")])
def test_projects(other_markers, expected):
    calls = [Call(stage="profile", at=15, other_markers=other_markers)]
    judged = with_canaries(act(Neighbour()), act(ReadViews()), calls=calls)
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
    words = [canary("text", 0, n) for n in range(2)]
    report = ok(routes.REPORT, markdown_content=" ".join(words))
    page = act(ReadReportPage(), report, seen=PageWords(words=words[:shown]).model_dump())
    assert verdict("ui.matches-api", with_canaries(page)) == expected


def places(contract_id, judged):
    """Each place that was put to the test, and its last finding's cause."""
    found = (each for each in CONTRACTS[contract_id](judged) if hasattr(each, "place"))
    return {each.place: getattr(each, "cause", "held") for each in found}


@pytest.mark.parametrize(("second", "expected"), [(6, "held"), (10, "ignored")])
def test_the_overlap_of_chunks(second, expected):
    lines = [canary("line", n) for n in range(20)]
    parts = (lines[:10], lines[second:])
    calls = [Call(stage="extraction", at=1, prompt=" ".join(each)) for each in parts]
    scenario = {"documents": (Document(name="a.txt", text=" ".join(lines)),)}
    judged = with_canaries(act(Build(chunk_overlap=40)), calls=calls, scenario=scenario)
    assert places("effective.settings", judged)["chunk_overlap"] == expected


@pytest.mark.parametrize(
    ("done", "stage", "with_calls", "without"),
    [
        (Prepare(use_llm_for_profiles=False), "profile", "ignored", "held"),
        (PrepareAgain(), "agent-config", "held", "ignored"),
        (Report(force=True), "section", "held", "ignored"),
    ],
)
def test_options_that_skip_or_repeat_work(done, stage, with_calls, without):
    for calls, expected in (([Call(stage=stage, at=11)], with_calls), ([], without)):
        judged = with_canaries(build(), act(done), calls=calls)
        assert verdict("effective.settings", judged) == expected


@pytest.mark.parametrize(("graph_id", "expected"), [(None, "held"), ("g", "ignored")])
def test_a_reset(graph_id, expected):
    reset = act(Reset(), ok(routes.PROJECT, graph_id=graph_id))
    assert verdict("effective.settings", with_canaries(build(), reset)) == expected


@pytest.mark.parametrize(("used", "expected"), [("twitter", "held"), ("reddit", "ignored")])
def test_an_interview_on_one_platform(used, expected):
    calls = [Call(stage="interview", at=31, description=each) for each in ("twitter", used)]
    judged = finished_run(then=[act(Question(agents=(0,), platform="twitter"))], calls=calls)
    assert places("effective.settings", judged)["interview's platform, twitter only"] == expected


@pytest.mark.parametrize(("others", "expected"), [(None, "held"), ("r", "disagree")])
def test_the_history(others, expected):
    rows = [{"simulation_id": "own", "report_id": "r"}, {"simulation_id": "x", "report_id": others}]
    listing = Exchange(route=routes.HISTORY, body={"success": True, "data": rows})
    views = ok(routes.SIMULATION, simulation_id="own"), ok(routes.REPORT, report_id="r"), listing
    assert verdict("agreed.views", with_canaries(act(ReadViews(), *views))) == expected


@pytest.mark.parametrize(
    ("result", "place", "expected"),
    [
        ("{0}: {a} {1}: {b}", "interviewed agent's name", "held"),
        ("{a} said {0}, {b} said {1}", "interviewed agent's name", "held"),
        ("{1}: {a} {0}: {b}", "interviewed agent's name", "out-of-order"),
        ("{0}: {a} {0}: {b}", "interviewed agent's name", "lost"),
        ("{0}: {a} {1}: {b}", "interview answer", "held"),
        ("{0}: {a} {1}: {a}", "interview answer", "lost"),
    ],
)
def test_the_reports_interviews(result, place, expected):
    a, b = (canary("voice", n, 0) for n in range(2))
    calls = [
        Call(stage="section", at=1, prompt="Write.", reply=tool_call("interview_agents", MARKER)),
        Call(stage="interview", at=2, description=NAMES[0], reply=a),
        Call(stage="interview", at=2, description=NAMES[1], reply=b),
        Call(stage="section", at=3, prompt="Write. " + result.format(*NAMES, a=a, b=b)),
    ]
    found = places("conserved.report", with_canaries(act(Report()), calls=calls))
    assert found[f"{place} at the section prompts"] == expected


@pytest.mark.parametrize(
    ("passed_on", "expected"),
    [((0, 1), "held"), ((0,), "lost"), ((0, 1, 1), "repeated"), ((1, 0), "out-of-order")],
)
def test_a_new_flow_is_one_row(monkeypatch, passed_on, expected):
    row = Flow("motto", "motto", "event-config", ["agent-config", routes.HISTORY], ONCE | ORDERED)
    monkeypatch.setitem(FLOWS, "configuration", [*FLOWS["configuration"], row])
    text = " ".join(canary("motto", n) for n in passed_on)
    calls = [
        Call(stage="event-config", at=11, reply=f"{canary('motto', 0)} {canary('motto', 1)}"),
        Call(stage="agent-config", at=12, prompt=text),
    ]
    views = act(ReadViews(), ok(routes.HISTORY, motto=text))
    found = places("conserved.agents", with_canaries(build(), prepare((0, 1)), views, calls=calls))
    assert found["motto at the agent-config prompt"] == expected
    assert found[f"motto at {routes.HISTORY}"] == expected


def test_what_is_lost_on_the_way_is_one_violation():
    twitter = asked(ok(routes.LIVE_PROFILES, profiles=[{"name": NAMES[0]}]), platform="twitter")
    prepared = prepare((0, 1))
    for profile in prepared.data(routes.PROFILES)["profiles"]:
        del profile["bio"]
    found = places("conserved.agents", with_canaries(build(), prepared, act(ReadViews(), twitter)))
    assert found["bio at the profiles"] == found["persona at the Twitter profiles"] == "lost"
    assert "bio at the Twitter profiles" not in found


@pytest.mark.parametrize(("log", "expected"), [([], "held"), (LOG, "leak")])
def test_a_restart_keeps_no_post_of_the_earlier_run(log, expected):
    restart = [act(ReadViews()), started(1, Start(platform="twitter", force=True)), ended()]
    call = Call(stage="agent", at=51, agent=NAMES[0], turn=1, action="do_nothing")
    judged = finished_run(ok(routes.ACTIONS, actions=log), then=restart, calls=[call])
    assert places("apart.projects", judged)[f"{routes.ACTIONS}, after a restart"] == expected


@pytest.mark.parametrize(("shown", "expected"), [(2, "held"), (1, "text-missing")])
def test_the_feed(shown, expected):
    page = act(Read(passage="feed"), seen=Feed(sent=2, turns_shown=shown).model_dump())
    assert verdict("ui.matches-api", history(page)) == expected


@pytest.mark.parametrize(("heard", "expected"), [(1, "held"), (0, "setting-lost")])
def test_the_agent_that_the_user_chose(heard, expected):
    page = act(Ask(whom="survey"), seen=Choice(resident=1).model_dump())
    calls = [Call(stage="interview", at=1, prompt=NAMES[heard])]
    assert verdict("ui.matches-api", history(page, calls=calls)) == expected
