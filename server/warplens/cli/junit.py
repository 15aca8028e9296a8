"""Write JUnit XML."""

from collections.abc import Iterable
from typing import Literal
from xml.etree import ElementTree

from msgspec import Struct

from warplens.lazy import lazy_pattern

_NOT_XML = lazy_pattern("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Case(Struct, frozen=True):
    suite: str
    name: str
    outcome: Literal["passed", "failure", "error", "skipped"]
    message: str = ""
    details: str = ""
    path: str | None = None
    line: int | None = None
    seconds: float | None = None
    output: str = ""


def junit_xml(cases: Iterable[Case]) -> str:
    suites: dict[str, list[Case]] = {}
    for case in cases:
        suites.setdefault(case.suite, []).append(case)
    root = ElementTree.Element("testsuites", _totals("warplens", [case for each in suites.values() for case in each]))
    for name, members in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(name, members))
        for case in members:
            seconds = None if case.seconds is None else f"{case.seconds:.3f}"
            attributes = _attributes(classname=name, name=case.name, file=case.path, line=case.line, time=seconds)
            element = ElementTree.SubElement(suite, "testcase", attributes)
            if case.outcome != "passed":
                outcome = ElementTree.SubElement(element, case.outcome, _attributes(message=case.message))
                outcome.text = _text(case.details)
            if case.output:
                ElementTree.SubElement(element, "system-out").text = _text(case.output)
    ElementTree.indent(root)
    body: bytes = ElementTree.tostring(root, "us-ascii")
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + body.decode()


def _totals(name: str, cases: list[Case]) -> dict[str, str]:
    count = [case.outcome for case in cases].count
    return _attributes(
        name=name, tests=len(cases), failures=count("failure"), errors=count("error"), skipped=count("skipped")
    )


def _attributes(**values: object) -> dict[str, str]:
    return {key: _text(str(value)) for key, value in values.items() if value is not None}


def _text(text: str) -> str:
    """XML can't hold most control characters at all, even escaped."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)
