"""The report is based on the documents and free of tool calls, and the chat uses it."""

import pytest

from strategies.failure import PROTOCOL_SLIPS, at_each, protocol_slips
from strategies.run import chat_after, chats


@pytest.mark.contracts("report.sees-the-source", "report.chat-uses-report", seconds=18)
def test_reports_and_chat(explore):
    # Which of several reports a stack finds can be random, and the gate must be repeatable.
    generated = chats(most_reports=3 if explore.nightly else 1)
    pinned = [chat_after("good"), chat_after("failed"), chat_after()]
    explore(generated, pinned=pinned, examples=2, shrink_tries=4)


@pytest.mark.contracts("report.no-markup", seconds=18)
def test_protocol_slips(explore):
    each = at_each(PROTOCOL_SLIPS, [("section",)])
    explore([*each, protocol_slips()], examples=1, shrink_tries=4)
