"""Runs first in every Python of the stack."""

import os

# A process that only stands in for a forked runner needs none of the rest.
if _engine := os.environ.get("MIROFISH_CONTRACTS_FORK_SERVER"):
    from mirofish_fork_client import hand_over

    hand_over(_engine)

import mirofish_network

mirofish_network.install()

import mirofish_libraries  # noqa: E402, F401

if os.environ.get("MIROFISH_CONTRACTS_TRACE"):
    import mirofish_trace  # noqa: F401
