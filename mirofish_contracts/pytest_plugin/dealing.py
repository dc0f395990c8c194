"""Deals a gate's properties out to xdist's workers, each to the one that has taken it.

xdist deals only when a worker's oldest item ends. A worker with room does not wait for that.
"""

from typing import Any

import pytest
from xdist.scheduler import LoadScheduling  # type: ignore[import-untyped]

from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder

# A worker begins an item only once it has been told of the next.
_FEWEST_IN_HAND = 2


class Dealer(LoadScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, shared: SharedFolder) -> None:
        super().__init__(config, log)
        self._shared = shared

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if not node.shutting_down:
            self._send_tests(node, _FEWEST_IN_HAND - len(self.node2pending[node]))

    def remove_node(self, node: Any) -> Any:
        # The first in its hand is the one that xdist reports as crashed.
        for index in (*self.node2pending[node][1:], *self.pending):
            self._shared.give_back(index, node.gateway.id)
        return super().remove_node(node)

    def _send_tests(self, node: Any, num: int) -> None:
        taken: list[int] = []
        for index in self.pending:
            if self._shared.holds(index, node.gateway.id, take=len(taken) < num):
                taken.append(index)
        self.pending.sort(key=lambda index: index not in taken)
        super()._send_tests(node, len(taken))
        if len(taken) < num:
            node.shutdown()
