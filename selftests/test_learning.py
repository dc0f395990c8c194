"""What a baseline learns from literal histories, and which changes to them are losses."""

import json
import zlib
from pathlib import Path

import pytest
from histories import act, error, history, ok
from sample_reports import command, report_of, result, save, violation

from mirofish_contracts.behaviour.learning import claims_of
from mirofish_contracts.core import claims
from mirofish_contracts.core.history import Call, Exchange
from mirofish_contracts.core.observations import PageRequest, Screen, Screens
from mirofish_contracts.core.served import Route
from mirofish_contracts.core.steps import Prepare
from mirofish_contracts.core.steps.browser import Walk
from mirofish_contracts.core.steps.canaries import ReadViews
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import TYPED, canary
from mirofish_contracts.reporting.baseline import load_baseline
from strategies import learned

FILE = Path("mirofish-baseline.json")
OWN = "GET /api/simulation/{simulation_id}/digest"
NAMES = [f"Resident{n}mfc0000000000" for n in range(3)]
BIOS = [canary("bio", n) for n in range(3)]
TITLES = [canary("title", n) for n in range(3)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def played(*acts, prompts=(), order=(0, 1, 2), **fields):
    """A history in which the model wrote three bios and three titles."""
    agents = [{"agent_id": n, "entity_name": NAMES[e]} for n, e in enumerate(order)]
    calls = [Call(stage="outline", at=1, reply=" ".join(BIOS + TITLES))]
    calls += [Call(stage="section", at=2, prompt=each) for each in prompts]
    prepare = act(Prepare(), ok(routes.CONFIG, agent_configs=agents))
    return history(prepare, *acts, calls=calls, **fields)


def answering(*answers, order=(0, 1, 2), **data):
    return played(act(ReadViews(), *(answers or [ok(OWN, **data)])), order=order)


def people(bios=BIOS, ids=(0, 1, 2), **more):
    return [{"agent_id": n, "bio": f"Hi, {bio}"} | more for n, bio in zip(ids, bios, strict=False)]


def report(*plays, violations=(), **fields):
    contracts = {"api.unknown-id": result(*violations, checked=(OWN, "elsewhere"))}
    return report_of(contracts, plays={"a test": [*map(claims_of, plays)]}, **fields)


def gated(base, head):
    """Records a baseline of one report, and gates the other with it."""
    command("baseline", save(base, Path("base")))
    load_baseline(FILE).apply(head)
    assert command("compare", "base", save(head, Path("head"))) == head.exit_status()
    return head


def losses(base, *head):
    return " ".join(gated(report(base), report(*head)).gate.regressions)


@pytest.mark.parametrize(
    ("now", "words"),
    [
        ({"rows": people(BIOS[:2])}, "bios in data.rows[].bio: now 2, was all"),
        ({"rows": people() + people()[:1]}, "now twice, was once"),
        ({"rows": people(ids=(1, 2, 0))}, "now under another owner"),
        ({"text": " ".join(TITLES[::-1])}, "now in reverse, was in order"),
        ({"text": " ".join([TITLES[0], *TITLES])}, "section titles in data.text: now twice"),
        ({"note": None}, "gone or empty among the fields of data: note"),
        ({"likes": 6}, "data.likes: now 6, was 7"),
        ({"status": "running"}, "data.status: now running, was ready"),
    ],
)
def test_a_loss_in_an_answer_fails(now, words):
    data = {"rows": people(), "text": " ".join(TITLES), "note": "Hi", "likes": 7, "status": "ready"}
    assert words in losses(answering(**data), answering(**data | now))


@pytest.mark.parametrize(
    "now",
    [
        {"note": "Hallo"},
        {"preview": TITLES[0], "extra": [1, 2, 3]},
        {"rows": people(mood="calm", name="x")},
        {"rows": [*people(), {"bio": "A guest"}], "count": 4},
        {"text": f"Inhalt: {' und '.join(TITLES)}", "text_length": 99},
        {"created_at": "2027-01-01T00:00:00", "karma": 5, "chunk_size": 650},
        {"logs": [f"[10:00:00] INFO {TITLES[0]}"] * 2},
    ],
)
def test_an_addition_or_a_rewording_passes(now):
    data = {"rows": people(), "count": 3, "text": " ".join(TITLES), "text_length": 9, "note": "Hi"}
    data |= {"created_at": "2026-01-01T00:00:00", "karma": 900, "chunk_size": 500}
    data |= {"logs": [f"[10:00:00] INFO {each}" for each in TITLES]}
    assert losses(answering(**data), answering(**data | now)) == ""


def test_agents_are_known_by_their_canaries_whatever_their_numbers():
    base = answering(rows=people(), likes=7)
    assert losses(base, answering(rows=people(BIOS[::-1]), likes=3, order=(2, 1, 0))) == ""
    assert "another owner" in losses(base, answering(rows=people(), likes=7, order=(2, 1, 0)))


def test_a_success_that_became_a_failure_is_one_loss():
    head = answering(error(OWN, 500, "division by zero"))
    assert losses(answering(rows=people()), head) == (
        f"{OWN}: it fails (500: division by zero) (in a test, step read-views)."
    )


@pytest.mark.parametrize(("first", "words"), [(2, ""), (3, "now rows 4 to"), (1, "now rows 2 to")])
def test_a_poll_must_go_on_where_it_is_told(first, words):
    def polled(start):
        log = [{"action": f"step {n}"} for n in range(6)]
        later = ok(OWN, logs=log[start:]).model_copy(update={"sent": {"from_line": 2}})
        return answering(ok(OWN, logs=log), later)

    found = losses(polled(2), polled(first))
    assert words in found and bool(found) == bool(words)


def test_a_download_is_read_by_its_rows():
    def exported(names):
        lines = (f"{name},{bio}" for name, bio in zip(names, BIOS, strict=True))
        body = "\ufeffname,bio\r\n" + "\r\n".join(lines)
        return answering(Exchange(route=OWN, content_type="text/csv", body=body))

    assert losses(exported(NAMES), exported(NAMES)) == ""
    assert "another owner" in losses(exported(NAMES), exported(NAMES[::-1]))


@pytest.mark.parametrize(
    ("prompts", "words"),
    [
        ([f"Schreibe über {' '.join(TITLES)}. {BIOS[0]}"] * 3, ""),
        (["Write."] * 2, "section prompts: section titles: now none, was all"),
        ([" ".join(TITLES), "Write."], "no longer “in every call”"),
        ([], "section prompts: section titles: now none"),
    ],
)
def test_what_a_prompt_loses(prompts, words):
    found = losses(played(prompts=[f"Write on {' '.join(TITLES)}."] * 2), played(prompts=prompts))
    assert words in found and bool(found) == bool(words)


def chatted(*, mixes_agents=False, shows=True):
    """Two questions to one agent, and then one to another."""
    screens, earlier = [Screen(words=[(TITLES[0], 1)])], []
    for turn, agent in enumerate((0, 0, 1), start=TYPED):
        earlier = earlier if agent == 0 or mixes_agents else []
        typed, answer = canary("question", turn), canary("answer", agent, turn)
        sent = {"interviews": [{"agent_id": agent, "prompt": " ".join([*earlier, typed])}]}
        request = PageRequest(route=routes.INTERVIEW_SOME, sent=sent, received=[answer])
        words = [(f"resident{agent}", 2), (answer, 3)] * shows
        screens.append(Screen(pressed=NAMES[agent], typed=typed, words=words, requests=[request]))
        earlier += [typed, answer]
    return played(act(Walk(page="interaction"), seen=Screens(screens=screens).model_dump()))


def test_a_page_must_keep_its_conversations_apart_and_show_the_answers():
    assert losses(chatted(), chatted()) == ""
    assert "now under another owner" in losses(chatted(), chatted(mixes_agents=True))
    assert "no longer “are shown”" in losses(chatted(), chatted(shows=False))


@pytest.mark.parametrize(
    ("now", "words"),
    [
        ({}, ""),
        ({"polled": None}, ""),
        ({"polled": TITLES + TITLES[1:]}, "now shows other text"),
        ({"polled": TITLES[:2]}, "now shows other text"),
        ({"is_waiting": True}, "no longer comes to rest"),
    ],
)
def test_a_page_must_add_up_its_polls_and_come_to_rest(now, words):
    def opened(polled=TITLES, is_waiting=False):
        screen = Screen(words=[(each, 1) for each in TITLES], is_waiting=is_waiting)
        seen = Screens(screens=[screen], polled=polled)
        return played(act(Walk(page="report"), seen=seen.model_dump()))

    found = losses(opened(), opened(**now))
    assert words in found and bool(found) == bool(words)


def test_an_html_download_is_read_as_a_browser_shows_it():
    def exported(line):
        return answering(Exchange(route=OWN, content_type="text/html", body=f"<p>{line}</p>"))

    escaped = exported(f"&lt;{TITLES[0]}&gt;")
    assert losses(escaped, exported(f"<b>&#60;{TITLES[0]}></b>")) == ""
    assert "section titles in the body: now none" in losses(escaped, exported(f"<{TITLES[0]}>"))


def test_a_place_that_is_like_another_keeps_all_its_claims():
    def both(likes):
        data = {"rows": people(), "text": " ".join(TITLES), "likes": 7}
        other = ok(f"{OWN}/short", rows=people(), likes=likes)
        return answering(ok(OWN, **data), other)

    assert losses(both(7), both(7)) == ""
    assert '"like"' in FILE.read_text()
    assert "/short: data.likes: now 3, was 7" in losses(both(7), both(3))


def test_a_post_may_not_be_in_more_rows_than_before():
    def listed(times):
        post = {"content": canary("opening", 0)}
        return answering(rows=[post] * times + [{"content": "Hi"}] * (6 - times))

    assert "now 5 times, was 3 times" in losses(listed(3), listed(5))


def test_a_loss_must_show_in_both_plays():
    base, lossy = answering(rows=people(), likes=7), answering(rows=people(BIOS[:2]), likes=7)
    assert losses(base, lossy, base) == ""
    assert losses(base, lossy, lossy) != ""


def test_a_random_figure_passes_and_is_not_learned_again():
    head = report(answering(luck=3), answering(luck=5))
    assert gated(report(answering(luck=7)), head).exit_status() == 0
    for name in ("head", "base"):
        command("baseline", name)
        assert '"data.luck": "varies"' in FILE.read_text()


def test_a_fix_may_change_figures_but_lose_no_content_elsewhere():
    known = [violation("api.unknown-id/unknown-found", "elsewhere")]
    base = report(answering(rows=people(), likes=7), violations=known)
    head = gated(base, report(answering(rows=people(), likes=6)))
    assert (head.exit_status(), len(head.gate.changed_by_fixes)) == (0, 1)
    assert gated(base, report(answering(rows=people(BIOS[:2]), likes=6))).exit_status() == 1


def test_a_scenario_that_ends_early_is_no_pass_and_unlearns_nothing():
    slow = played(act(ReadViews(), outcome="timeout"))
    assert gated(report(answering(likes=7)), report(slow)).exit_status() == 2
    before = FILE.read_text()
    command("baseline", "head")
    assert FILE.read_text() == before


def test_accepting_a_loss_changes_only_its_line():
    head = gated(report(answering(likes=7, note="Hi")), report(answering(likes=6, note="Hi")))
    before = set(FILE.read_text().splitlines())
    command("baseline", "head")
    assert [each.strip() for each in set(FILE.read_text().splitlines()) - before] == [
        '"data.likes": "is 6",'
    ]
    assert not load_baseline(FILE).apply(head).regressions


@pytest.mark.parametrize(("path", "status"), [("/api/x/{renamed}", 0), ("/api/y/{name}", 1)])
def test_a_route_of_the_forks_own_may_not_go(path, status):
    def serving(path):
        return report(played(), routes=[Route(method="GET", path=path)], lists_routes=True)

    assert gated(serving("/api/x/{name}"), serving(path)).exit_status() == status


@pytest.mark.parametrize("file_format", [1, 2, 3])
def test_an_older_baseline_gates_and_says_how_to_learn(file_format):
    FILE.write_text(json.dumps({"format": file_format, "violations": []}))
    head = report(answering(likes=7))
    assert "`mirofish-contracts baseline`" in load_baseline(FILE).apply(head).advice[0]
    assert head.exit_status() == 0
    command("baseline", save(head, Path("head")))
    assert load_baseline(FILE).apply(head).advice == []


@pytest.mark.parametrize(("aspects", "status"), [({"section lines": "arrives"}, 0), ({}, 1)])
def test_an_older_baselines_optional_flows_still_gate(aspects, status):
    reaches = ["report", "passing earlier sections to section calls"]
    FILE.write_text(json.dumps({"format": 2, "measured": {"reaches": reaches}, "violations": []}))
    play = {"report": {"outcome": "succeeds"}, "report: section prompts": aspects}
    head = report_of({"stop.halts": result()}, plays={"a whole run": [play]})
    load_baseline(FILE).apply(head)
    assert head.exit_status() == status


def test_the_titled_scenarios_are_those_of_this_version():
    """If this fails, raise `claims.VERSION`, or users' baselines would report false losses."""
    own = learned.own_routes(owns_stack=True)[0]
    titled = (learned.whole_run(owns_stack=True), learned.second_day(), learned.walked_pages(), own)
    keys = [each.key() for each in titled]
    assert (claims.VERSION, zlib.crc32(" ".join(keys).encode())) == (1, 4122865107)
