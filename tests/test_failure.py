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
from strategies.graph import LOREM_IPSUM, blank_request, empty_file, empty_inputs
from strategies.stop import death_at, death_moments


@pytest.mark.contracts("failure.task-status", seconds=6)
def test_failed_jobs(explore):
    pinned = [LOREM_IPSUM, with_fault("401", "section"), with_fault("401", "extraction")]
    outages = failure.outages(jobs=(("extraction",), ("outline", "section")))
    explore(outages, pinned=pinned, alongside=[NOBODY_TO_PREPARE], examples=2)


@pytest.mark.contracts("failure.empty-input", seconds=3)
def test_empty_inputs(explore):
    files = [empty_file(), empty_file(" \n"), empty_file("", "utf-8-sig"), empty_file("", "pdf")]
    explore(empty_inputs(), pinned=[*files, blank_request(), blank_request(" ")], examples=8)


@pytest.mark.contracts("failure.provider-outage", "failure.runner-death", seconds=60)
def test_outages_and_deaths(explore):
    """One property, so that runners load while prepare sleeps between its retries."""
    outages = [with_fault("401", *job) for job in (*JOBS, ("agent",))]
    jobs = (*JOBS, ("agent",)) if explore.nightly else JOBS[:2]
    generated = [failure.outages(jobs=jobs), death_moments()]
    explore(generated, pinned=[death_at(1), death_at(0)], alongside=outages, examples=2)


@pytest.mark.contracts("failure.bad-reply", seconds=12)
def test_bad_replies(explore):
    pinned = [with_fault(kind, stage) for stage in STAGES[:2] for kind in failure.BAD_REPLIES]
    pinned += [
        with_fault("strings-for-objects", stage) for stage in ("event-config", "agent-config")
    ]
    pinned += [
        with_fault("empty-object", "outline"),
        with_fault("numbers-as-strings", "time-config"),
    ]
    explore(failure.bad_replies(), pinned=pinned, examples=5, shrink_tries=6)


@pytest.mark.contracts("failure.bad-reply", seconds=4)
def test_odd_shapes(explore):
    fields = {stage: found for stage in STAGES if (found := fields_in(stage))}
    pinned = [
        odd_field("ontology", "entity_types.attributes", ["trade", "age"]),
        odd_field("ontology", "entity_types.name", "ferry_crew"),
        with_fault("null-choices", "ontology"),
    ]
    explore(failure.odd_shapes(fields), pinned=pinned, examples=3, shrink_tries=0)


@pytest.mark.contracts("failure.cut-reply", seconds=3)
def test_cut_replies(explore):
    pinned = [with_fault("cut-short", "ontology", count=1)]
    explore(failure.cut_replies(), pinned=pinned, examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.wrapped-reply", seconds=10)
def test_wrapped_replies(explore):
    pinned = [with_fault(kind, *job) for job in JOBS for kind in failure.WRAPPINGS]
    explore(failure.wrapped_replies(), pinned=pinned, examples=3, shrink_tries=6)


@pytest.mark.contracts("failure.transient-fault", seconds=15)
def test_brief_errors(explore):
    pinned = [
        with_fault(kind, *STAGES, count=1) for kind in ("429", "503", "dropped", "cut-midway")
    ]
    explore(failure.brief_errors(in_runs=explore.nightly), pinned=pinned, examples=3)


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


@pytest.mark.contracts("failure.waits-out-limits", seconds=10)
def test_lasting_limits(explore):
    generated = [failure.lasting_limits()]
    if explore.nightly:
        generated.append(failure.limited_reads())
    pinned = [lasting_limit("section"), *map(limited_read, failure.READING_JOBS)]
    explore(generated, pinned=pinned, examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.empty-success", seconds=20)
def test_empty_results(explore):
    generated = [failure.empty_reports()]
    if explore.nightly:
        generated.append(failure.idle_runs())
    pinned = [with_fault("empty-content", "section")]
    explore(generated, pinned=pinned, alongside=[idle_run()], examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.restart-recovers", seconds=50)
def test_restarts_in_a_job(explore):
    stops = [failure.interrupted_stop()] if explore.nightly else []
    explore(failure.interruptions(), alongside=stops, examples=1, shrink_tries=0, steady=True)


@pytest.mark.contracts("failure.work-ends", seconds=8)
def test_endless_work(explore):
    generated = [failure.full_overlaps()]
    if explore.nightly:
        generated.append(failure.any_chunks())
    explore(generated, examples=1, shrink_tries=0, steady=True)
