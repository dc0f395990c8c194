"""The comparison of two runs' behaviour, on literal histories."""

import pytest
from histories import act, history, ok

from mirofish_contracts.behaviour.stable import Names
from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.observations import Screen, Screens
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps import AwaitEnd, Prepare
from mirofish_contracts.core.steps.browser import Walk
from mirofish_contracts.core.steps.canaries import ReadViews
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canary
from mirofish_contracts.tools.diff import Digest, comparison


def changes(base, head):
    return [each.message for each in comparison.changes(Digest.of(base), Digest.of(head))]


def answering(step=None, **data):
    return [history(act(step or Prepare(), ok(routes.PROFILES, **data)))]


def asking(stage, prompt):
    return [history(act(Prepare()), calls=[Call(stage=stage, at=1, prompt=prompt)])]


def populated(*residents):
    """The agents are those residents, in that order."""
    names = [f"Resident{each}mfc0000000000" for each in residents]
    agents = [{"agent_id": n, "entity_name": name} for n, name in enumerate(names)]
    return act(Prepare(), ok(routes.CONFIG, agent_configs=agents))


@pytest.mark.parametrize(("field", "count"), [("like_id", 0), ("karma", 0), ("likes", 1)])
def test_what_chance_decides_is_left_out(field, count):
    assert len(changes(answering(**{field: 2}), answering(**{field: 3}))) == count


def test_so_is_what_varies_within_one_run():
    assert changes([*answering(luck=1), *answering(luck=2)], answering(luck=3)) == []


@pytest.mark.parametrize(("uses_model", "count"), [(False, 0), (True, 1)])
def test_template_profiles_may_be_random(uses_model, count):
    step = Prepare(use_llm_for_profiles=uses_model)
    assert len(changes(answering(step, age=34), answering(step, age=36))) == count


def test_other_agent_numbers_are_no_difference():
    assert changes([history(populated(0, 1, 2))], [history(populated(2, 0, 1))]) == []


def test_a_tie_that_renumbers_one_scenario_rewords_nothing():
    def run(order, prompt):
        steady = [
            history(populated(0, 1, 2)).model_copy(update={"scenario": Scenario(request=str(n))})
            for n in range(9)
        ]
        tied = history(populated(*order), calls=[Call(stage="section", prompt=prompt)])
        return [*steady, tied]

    assert changes(run((0, 1, 2), "Ann is first."), run((2, 0, 1), "Bob is second.")) == []
    assert changes(run((0, 1, 2), "Ann is first."), run((0, 1, 2), "Bob is second.")) != []


def test_a_list_in_another_order_is_no_difference():
    base = asking("section", "1. Ann rows.\n2. Bob bakes.")
    assert changes(base, asking("section", "1. Bob bakes.\n2. Ann rows.")) == []


def test_a_lost_row_is_one_line_with_what_follows_beneath():
    def run(*residents):
        posts = [
            {"agent_id": n, "content": canary("post", n, 0, 1), "likes": n, "platform": "reddit"}
            for n in residents
        ]
        views = (ok(routes.ACTIONS, actions=posts, count=len(posts)), ok(routes.POSTS, posts=posts))
        return [history(populated(0, 1, 2), act(ReadViews(), *views))]

    [change] = comparison.changes(Digest.of(run(0, 1, 2)), Digest.of(run(0, 2)))
    row = "(reddit, Resident1, zqpost1x0x1z)"
    assert change.message == f"{routes.ACTIONS}: data.actions lost 1 row {row}"
    assert change.follows == [
        f"{routes.ACTIONS}: data.count is 2, and was 3",
        f"{routes.POSTS}: data.posts lost 1 row {row}",
    ]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("Describe Ann. Be brief.", ["lost “Never invent a fact.”"]),
        (
            "Describe Ann. Never invent facts.\nBe brief.",
            ["“Never invent a fact.” is now “Never invent facts.”"],
        ),
        ("Be brief. Never invent a fact. Ann Describe.", []),
    ],
)
def test_a_prompt_is_compared_by_its_sentences(now, expected):
    base = asking("profile", "Describe Ann. Never invent a fact. Be brief.")
    assert changes(base, asking("profile", now)) == [f"profile calls: {each}" for each in expected]


def test_a_long_text_shows_the_line_that_differs():
    shared = "\n".join(f"step {n} of the set-up" for n in range(30))
    [change] = changes(
        answering(help=f"{shared}\n**Next steps**"), answering(help=f"{shared}\n## Next steps")
    )
    assert change.endswith("in data.help, “**Next steps**” is now “## Next steps”")


def test_an_interview_is_compared_without_the_agents_memory():
    base = asking("interview", "A quote\nAnswer this")
    assert changes(base, asking("interview", "A repost\nAnswer this")) == []
    assert len(changes(base, asking("interview", "A quote\nAnswer this briefly"))) == 1


def test_a_page_is_compared_by_its_texts():
    def showing(*lines):
        seen = Screens(screens=[Screen(lines=list(lines))]).model_dump()
        return [history(act(Walk(page="home"), seen=seen))]

    base = showing("Start the engine", "Took 12 s at 10:00:01")
    assert changes(base, showing("Took 3 s at 11:30:00")) == [
        "the home page: lost “Start the engine”"
    ]


def test_a_poll_of_the_environment_is_left_out():
    up, down = (
        [history(act(AwaitEnd(), ok(routes.ENVIRONMENT, env_alive=b)))] for b in (True, False)
    )
    assert changes(up, down) == []


def test_a_pdf_has_one_size_for_every_marker():
    document = Document(text=f"The ferry of {MARKER}. " * 9, encoding="pdf")
    assert len({len(saved_bytes(document, m)) for m in ("mfc0000000000", "mfc1a2b3c4d5e")}) == 1


@pytest.mark.parametrize("marker", ["mfc0123456b3c", "mfcabcdef0123"])
@pytest.mark.parametrize("kept", [1, 6, 12])
def test_a_marker_that_a_chunk_cuts_reads_alike(marker, kept):
    names = Names(History(marker=marker))
    line = f"{marker[-kept:]} will close its ferry in 3 days"
    assert names.stable(line) == "MARKER will close its ferry in 3 days"
