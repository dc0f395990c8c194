"""Every operation of the HTTP API, with right and wrong input, on things that exist."""

import itertools

import pytest

from contracts.api import SCHEMA
from mirofish_contracts.model.api import load_api
from strategies.api import after_a_run, at_random, without_a_run


@pytest.mark.contracts(
    "api.no-server-error",
    "api.matches-schema",
    "api.rejects-invalid",
    "api.unknown-id",
    "api.no-internals",
    seconds=46,
)
def test_every_operation(explore):
    api = load_api(SCHEMA, explore.settings.openapi_overlay)
    explore(pinned=[after_a_run(api), without_a_run(api, explore.seed)])
    seeds = itertools.count(explore.seed + 1)
    while explore.nightly and explore.has_time():
        explore(pinned=[at_random(api, next(seeds))])
