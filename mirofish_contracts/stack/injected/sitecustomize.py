"""Runs first in every Python process of the stack.

The modules of this folder run in the stack's interpreter, so they import only the standard library.
"""

import os

# The proxy for a forked runner never returns from here.
if _folder := os.environ.get("MIROFISH_CONTRACTS_FORK_SERVER"):
    from mirofish_fork_client import hand_over

    hand_over(_folder)

import mirofish_network

mirofish_network.install()

import mirofish_libraries  # noqa: E402, F401

if os.environ.get("MIROFISH_CONTRACTS_TRACE"):
    import mirofish_trace  # noqa: F401
