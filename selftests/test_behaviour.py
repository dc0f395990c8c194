"""The comparison of two runs' behaviour, on literal histories."""

import pytest
from histories import act, history, ok

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.scenario import Document
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps import AwaitEnd, Prepare
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.pipeline import routes
from mirofish_contracts.tools.diff.comparison import differences
from mirofish_contracts.tools.diff.traits import traits_in


def changes(base, head):
    def run_of(histories):
        return {digest: [traits] for each in histories for digest, traits in traits_in(each)}

    return [each.message for each in differences(run_of(base), run_of(head))]


def answering(step=None, **data):
    return [history(act(step or Prepare(), ok(routes.PROFILES, **data)))]


def asking(stage, *prompts):
    """A scenario of its own for each prompt."""
    return [
        history(act(Prepare(entity_types=(str(n),))), calls=[Call(stage=stage, at=1, prompt=text)])
        for n, text in enumerate(prompts)
    ]


@pytest.mark.parametrize(("field", "count"), [("like_id", 0), ("agent_id", 1), ("likes", 1)])
def test_a_rows_number_is_left_out(field, count):
    assert len(changes(answering(**{field: 2}), answering(**{field: 3}))) == count


@pytest.mark.parametrize(("uses_model", "count"), [(False, 0), (True, 1)])
def test_template_profiles_may_be_random(uses_model, count):
    step = Prepare(use_llm_for_profiles=uses_model)
    assert len(changes(answering(step, age=34), answering(step, age=36))) == count


def test_a_long_text_shows_the_line_that_differs():
    shared = "\n".join(f"step {n} of the set-up" for n in range(30))
    [change] = changes(
        answering(help=f"{shared}\nstep 15 a"), answering(help=f"{shared}\nstep 15 b")
    )
    assert "is step 15 b" in change and "was step 15 a" in change


def test_a_number_counts_where_most_prompts_change_it():
    base = asking("profile", "Name 10", "Name 10", "Name 10, 5fa23")
    assert changes(base, asking("profile", "Name 10", "Name 10 49", "Name 10, 4c7c9")) == []
    assert changes(base, asking("profile", "Name 12", "Name 12", "Name 12, briefly")) == [
        "profile calls: the prompt gained 2 words (12 briefly) and lost 1 word (10)"
    ]


def test_an_interview_is_compared_without_the_agents_memory():
    base = asking("interview", "A quote\nAnswer this")
    assert changes(base, asking("interview", "A repost\nAnswer this")) == []
    assert changes(base, asking("interview", "A quote\nAnswer this briefly")) == [
        "interview calls: the prompt gained 1 word (briefly)"
    ]


def test_a_poll_of_the_environment_is_left_out():
    up, down = (
        [history(act(AwaitEnd(), ok(routes.ENVIRONMENT, env_alive=b)))] for b in (True, False)
    )
    assert changes(up, down) == []


def test_a_pdf_has_one_size_for_every_marker():
    document = Document(text=f"The ferry of {MARKER}. " * 9, encoding="pdf")
    assert len({len(saved_bytes(document, m)) for m in ("mfc0000000000", "mfc1a2b3c4d5e")}) == 1
