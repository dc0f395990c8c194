"""Writes a report as JUnit XML, with a test case for each contract."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from mirofish_contracts.core.results import ContractResult, Gate, RunReport, Violation
from mirofish_contracts.core.text import line, printable
from mirofish_contracts.reporting import summary
from mirofish_contracts.reporting.terminal import describe

NAME = "mirofish-contracts"


def render(report: RunReport) -> str:
    root = Element("testsuites", name=NAME)
    suite = SubElement(root, "testsuite", name=NAME)
    properties = SubElement(suite, "properties")
    stack = summary.stack_name(report.stack)
    for name, value in (("stack", stack), ("seed", str(report.seed)), ("profile", report.profile)):
        SubElement(properties, "property", name=name, value=line(value))
    for name, result in report.contracts.items():
        family = name.partition(".")[0]
        _fill(SubElement(suite, "testcase", classname=line(family), name=line(name)), result)
    gate = report.gate or Gate(baseline="")
    failures = [*gate.regressions, *gate.widened, *report.failed_tests]
    if report.start_failure and report.start_failure.is_regression:
        failures.insert(0, summary.start_failure(report))
    errors = [*report.errors, *gate.lost_checks]
    if report.interrupted:
        errors.append("The run was interrupted.")
    if not errors and report.checked_nothing:
        errors.append("No contract reached a verdict.")
    for name, tag, texts in (("gate", "failure", failures), ("run", "error", errors)):
        if texts:
            case = SubElement(suite, "testcase", classname=NAME, name=name)
            SubElement(case, tag, message=line(texts[0])).text = printable("\n".join(texts))
    for element in (root, suite):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(total, str(len(suite.findall(f".//{tag}"))))
        element.set("time", f"{report.seconds:.3f}")
    suite.set("skipped", str(len(suite.findall(".//skipped"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _fill(case: Element, result: ContractResult) -> None:
    """Fails the case only for what fails the run. A known violation is a skip."""
    new = [each for each in result.violations if each.is_new]
    if new:
        message = line("; ".join(f"{each.id}: {each.message}" for each in new))
        SubElement(case, "failure", message=message, type="violated").text = _details(new)
    elif result.verdict == "inconclusive" or result.doubts:
        reason = result.reason or next(iter(result.doubts), "")
        error = SubElement(case, "error", message=line(reason), type="inconclusive")
        error.text = "\n".join(map(line, result.doubts))
    elif result.violations:
        message = line(f"known: {', '.join(each.id for each in result.violations)}")
        SubElement(case, "skipped", message=message).text = _details(result.violations)
    elif result.verdict == "violated":
        SubElement(case, "failure", message=line(result.reason), type="violated")
    elif result.verdict == "skipped":
        SubElement(case, "skipped", message=line(result.reason))


def _details(violations: list[Violation]) -> str:
    return "\n\n".join("\n".join(describe(each)) for each in violations)
