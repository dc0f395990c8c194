"""Failures surface as failures."""

import pytest

from mirofish_contracts.engine.generator import draw
from mirofish_contracts.pipeline.stages import fields_in
from strategies import failure
from strategies.agents import NOBODY_TO_PREPARE
from strategies.failure import (
    JOBS,
    STAGES,
    idle_run,
    lasting_limit,
    limited_read,
    odd_field,
    with_fault,
)
from strategies.graph import LOREM_IPSUM, blank_files, blank_request, blank_requests, empty_file
from strategies.stop import death_at, death_moments


@pytest.mark.contracts("failure.task-status", seconds=18)
def test_failed_jobs(explore):
    pinned = [LOREM_IPSUM, with_fault("401", "section")]
    outages = failure.outages(jobs=(("extraction",), ("outline", "section")))
    explore(outages, pinned=pinned, alongside=[NOBODY_TO_PREPARE], examples=2)


@pytest.mark.contracts("failure.empty-input", seconds=3)
def test_empty_inputs(explore):
    pinned = [empty_file(), empty_file("", "utf-8-sig"), empty_file("", "pdf"), blank_request()]
    explore([blank_files(), blank_requests()], pinned=pinned, examples=4)


@pytest.mark.contracts("failure.provider-outage", "failure.runner-death", seconds=96)
def test_outages_and_deaths(explore):
    """One property, so that runners load while prepare sleeps between its retries."""
    jobs = (*JOBS, ("agent",))
    generated = [*failure.at_each(["401"], jobs), death_moments()]
    generated.append(failure.outages(jobs=jobs if explore.nightly else JOBS[:2]))
    explore(generated, pinned=[death_at(1), death_at(0)], examples=1)


@pytest.mark.contracts("failure.bad-reply", seconds=74)
def test_bad_replies(explore):
    each = failure.at_each(failure.BAD_REPLIES, JOBS[:2])
    each += failure.at_each(["strings-for-objects"], [("event-config",), ("agent-config",)])
    pinned = [
        with_fault("empty-object", "outline"),
        with_fault("numbers-as-strings", "time-config"),
    ]
    explore([*each, *[failure.bad_replies()] * 5], pinned=pinned, examples=1, shrink_tries=6)


@pytest.mark.contracts("failure.bad-reply", seconds=18)
def test_odd_shapes(explore):
    fields = {stage: found for stage in STAGES if (found := fields_in(stage))}
    pinned = [
        odd_field("ontology", "entity_types.attributes", ["trade", "age"]),
        odd_field("ontology", "entity_types.name", "ferry_crew"),
        with_fault("null-choices", "ontology"),
    ]
    explore(failure.odd_shapes(fields), pinned=pinned, examples=3, shrink_tries=0)


@pytest.mark.contracts("failure.cut-reply", seconds=4)
def test_cut_replies(explore):
    pinned = [with_fault("cut-short", "ontology", count=1)]
    explore(failure.cut_replies(), pinned=pinned, examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.wrapped-reply", seconds=60)
def test_wrapped_replies(explore):
    usual = [kind for kind in failure.WRAPPINGS if kind not in failure.ODD_REASONING]
    each = failure.at_each(usual, JOBS)
    each += failure.at_each(failure.ODD_REASONING, JOBS if explore.nightly else JOBS[:1])
    explore([*each, *[failure.wrapped_replies()] * 3], examples=1, shrink_tries=6)


@pytest.mark.contracts("failure.two-objects", seconds=14)
def test_two_objects(explore):
    each = failure.at_each(failure.TWO_OBJECTS, JOBS if explore.nightly else JOBS[1:2])
    later = failure.doubled_replies(*JOBS[2])
    explore([*each, failure.doubled_replies("ontology"), later], examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.transient-fault", seconds=18)
def test_brief_errors(explore):
    kinds = ("429", "503", "dropped", "cut-midway")
    each = [failure.any_population(with_fault(kind, *STAGES, count=1)) for kind in kinds]
    explore([*each, failure.brief_errors(in_runs=explore.nightly)], examples=1)


@pytest.mark.contracts("failure.stall-ends", seconds=60)
def test_stalled_provider(explore):
    needed = explore.settings.timing.stall * 1.1
    if not explore.nightly:
        explore.skip("it waits for minutes, so it runs with --profile nightly only")
    if explore.seconds_left() < needed:
        explore.skip(f"it may wait for {needed:.0f} s: raise --budget, or lower timing.stall")
    stalls = [with_fault("stall", "ontology"), *draw(failure.stalls(), seed=explore.seed, count=1)]
    # The stalls only wait, so other faults are tried in the meantime.
    explore(failure.bad_replies(), alongside=stalls)


@pytest.mark.contracts("failure.waits-out-limits", seconds=18)
def test_lasting_limits(explore):
    generated = [failure.lasting_limits()]
    if explore.nightly:
        generated.append(failure.limited_reads())
    pinned = [lasting_limit("section"), *map(limited_read, failure.READING_JOBS)]
    explore(generated, pinned=pinned, examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.empty-success", seconds=10)
def test_empty_results(explore):
    generated = [failure.empty_reports()]
    if explore.nightly:
        generated.append(failure.idle_runs())
    pinned = [with_fault("empty-content", "section")]
    explore(generated, pinned=pinned, alongside=[idle_run()], examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.restart-recovers", seconds=70)
def test_restarts_in_a_job(explore):
    stops = [failure.interrupted_stop()] if explore.nightly else []
    explore(failure.interruptions(), alongside=stops, examples=1, shrink_tries=0, steady=True)


@pytest.mark.contracts("failure.work-ends", seconds=8)
def test_endless_work(explore):
    generated = [failure.full_overlaps()]
    if explore.nightly:
        generated.append(failure.any_chunks())
    explore(generated, examples=1, shrink_tries=0, steady=True)
