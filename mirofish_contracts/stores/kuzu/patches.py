"""Patches Kuzu to reserve less address space for each database."""

import functools
from collections.abc import Iterator
from typing import Any


def _reserve_less(module: Any) -> Iterator[None]:
    yield
    sizes = {"max_db_size": 1 << 30, "buffer_pool_size": 1 << 28}
    module.Database.__init__ = functools.partialmethod(module.Database.__init__, **sizes)


PATCHES = {"kuzu": _reserve_less}
