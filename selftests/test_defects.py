"""Every contract holds on the reference stack, and catches a defect of it."""

import pytest
from command import BRISK, command, has_browser

from mirofish_contracts.explore import suite
from mirofish_contracts.model.settings import Settings
from reference.defects import DEFECTS
from reference.llm import TIMEOUT_SECONDS

CONTRACTS = suite.load_contracts()
STALL = "failure.stall-ends"
# The stall has its own test here, and the range has one among the commands.
APART = (STALL, "rounds.within-range")


def test_every_contract_has_a_defect():
    assert {each.contract for each in DEFECTS.values()} == set(CONTRACTS)


def test_the_gate_holds_on_the_reference_stack(tmp_path):
    run = command(tmp_path, "run", "-n2")
    skipped = {STALL} | {each for each in CONTRACTS if each.startswith("ui.") and not has_browser()}
    assert run.verdicts == {each: "skipped" if each in skipped else "held" for each in CONTRACTS}
    assert run.status == 0, run.output
    assert run.report["unrecognised_calls"] == run.report["refused_outbound"] == []


@pytest.mark.parametrize("name", [name for name in DEFECTS if DEFECTS[name].contract not in APART])
def test_the_gate_catches(name, tmp_path):
    contract_id = DEFECTS[name].contract
    if contract_id.startswith("ui.") and not has_browser():
        pytest.skip("there is no Chromium on PATH")
    run = command(tmp_path, "run", "--defect", name, "--contract", contract_id, settings=BRISK)
    assert (run.status, run.verdicts) == (1, {contract_id: "violated"}), run.output


@pytest.mark.parametrize(
    ("defects", "patience", "expected"),
    [
        ((), Settings().timing.stall, "fixed"),
        (("--defect=no-provider-timeout",), TIMEOUT_SECONDS + 5, "still failing"),
    ],
)
def test_a_stalled_provider(defects, patience, expected, tmp_path):
    (tmp_path / "stall.json").write_text(
        '{"format": 2, "stack": "reference", "place": "upload",'
        ' "violation": "failure.stall-ends/never-ends",'
        ' "scenario": {"steps": [{"do": "upload"}],'
        ' "script": {"faults": [{"kind": "stall", "stage": "ontology", "count": 1}]}}}'
    )
    run = command(tmp_path, "replay", "stall.json", *defects, settings=f"timing.stall = {patience}")
    assert run.output.startswith(expected), run.output
