"""Every operation of the HTTP API, with valid and wrong input, on seeded fixtures."""

import itertools
from functools import partial

import pytest

from mirofish_contracts.drivers.openapi.overlay import load_api
from mirofish_contracts.engine.generator import sample
from mirofish_contracts.pipeline.openapi import SCHEMA
from strategies.api import after_a_run, at_random, without_a_run


@pytest.mark.contracts("api.*", seconds=54)
def test_every_operation(explore):
    api = load_api(SCHEMA, explore.settings.openapi_overlay)
    samplers = (partial(sample, seed=seed) for seed in itertools.count(explore.seed))
    explore(pinned=[after_a_run(api), without_a_run(api, next(samplers))])
    while explore.nightly and explore.has_time():
        explore(pinned=[at_random(api, next(samplers))])
