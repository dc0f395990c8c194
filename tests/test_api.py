"""Every operation of the HTTP API, with right and wrong input, on things that exist."""

import itertools

import pytest

from contracts.api import SCHEMA
from mirofish_contracts.fuzzing.schema import load_api
from strategies.api import after_a_run, at_random, without_a_run

CONTRACTS = (
    "api.no-server-error",
    "api.matches-schema",
    "api.rejects-invalid",
    "api.unknown-id",
    "api.no-internals",
)


@pytest.fixture
def api(explore):
    return load_api(SCHEMA, explore.settings.openapi_overlay)


@pytest.mark.contracts(*CONTRACTS, seconds=30)
def test_every_operation(explore, api):
    explore(pinned=[after_a_run(api), without_a_run(api)])


@pytest.mark.contracts(*CONTRACTS, seconds=15)
def test_random_requests_and_walks(explore, api):
    if not explore.nightly:
        explore(pinned=[at_random(api, explore.seed, singles=60, walked=3, wrong_writes=False)])
        return
    for seed in itertools.count(explore.seed):
        explore(pinned=[at_random(api, seed, singles=400, walked=15, wrong_writes=True)])
        if not explore.has_time():
            break
