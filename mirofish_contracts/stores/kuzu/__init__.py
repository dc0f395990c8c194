"""Kuzu, which runs inside the stack's own process."""

from mirofish_contracts.stores.base import Store


class Kuzu(Store):
    package = "kuzu"
    notes = (
        "Kuzu databases reserve 1 GB of address space, in place of the default 8 TB, with which "
        "one backend can open only about fifteen graphs.",
    )


STORE = Kuzu()
