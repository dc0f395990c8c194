"""Deals a gate's properties out to xdist's workers, several at a time once they are short."""

from typing import Any

import pytest
from xdist.scheduler import LoadScheduling  # type: ignore[import-untyped]

from mirofish_contracts.plugin.board import Board
from mirofish_contracts.plugin.overlap import PROPERTIES_AT_ONCE
from mirofish_contracts.plugin.schedule import longest_first

# Two of the longest keep a core busy. Short ones mostly wait, so it takes more of them.
_SECONDS_IN_HAND = 130


class Dealer(LoadScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, board: Board) -> None:
        super().__init__(config, log)
        self._board = board

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if node.shutting_down:
            return
        if not self.pending:
            node.shutdown()
            return
        chosen = longest_first(each for each in self._board.properties() if each.selected)
        seconds = {index: each.seconds for index, each in enumerate(chosen)}
        hand = list(held := self.node2pending[node])
        for index in self.pending:
            is_light = sum(seconds.get(each, 0) for each in hand) < _SECONDS_IN_HAND
            # A worker begins an item only once it has been told of the next.
            if len(hand) >= (PROPERTIES_AT_ONCE if is_light else 2):
                break
            hand.append(index)
        self._board.post_hand(node.gateway.id, hand)
        self._send_tests(node, len(hand) - len(held))
