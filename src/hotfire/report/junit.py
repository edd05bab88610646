"""junit.xml: a test case for each check of each cell. It is as red as the exit code, and no redder."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hotfire.common.text import printable
from hotfire.common.vocabulary import ExitCode, Verdict
from hotfire.records.results import CellResult, CheckResult, Results
from hotfire.report import story

_TAGS = {Verdict.FAIL: "failure", Verdict.UNKNOWN: "error", Verdict.SKIP: "skipped"}


def _legal(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "", printable(text))


def _add_case(suite: Element, cell: CellResult, name: str, check: CheckResult, results: Results) -> None:
    case = SubElement(suite, "testcase", classname=_legal(cell.id), name=_legal(name))
    tag, message = _TAGS.get(check.verdict), check.message
    if check.known:
        tag, message = "skipped", f"known failure: {message}"
    elif tag in ("failure", "error") and not cell.decides:
        tag, message = "skipped", f"the baseline's own, which does not count: {message}"
    elif tag == "failure" and results.exit_code == ExitCode.UNTESTED:
        # It is not the failure that --fail-on names.
        tag = "error"
    if tag:
        entry = SubElement(case, tag, message=_legal(message))
        if cell.failure and check.verdict is Verdict.FAIL:
            entry.text = _legal(cell.failure.evidence or "")


def as_junit(results: Results) -> bytes:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="hotfire")
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="exit_code", value=str(results.exit_code))
    for headline in results.headlines:
        SubElement(properties, "property", name="headline", value=_legal(str(headline)))
    for cell in results.cells:
        for name, check in cell.checks.items():
            _add_case(suite, cell, name, check, results)
    if results.exit_code != ExitCode.PASSED and suite.find("*/failure") is None and suite.find("*/error") is None:
        case = SubElement(suite, "testcase", classname="hotfire", name="decision")
        SubElement(case, "error", message=_legal(str(results.headlines[0])))
    if warnings := story.warnings(results):
        SubElement(suite, "system-out").text = _legal("\n".join(f"Warning for {warning}" for warning in warnings))
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))
