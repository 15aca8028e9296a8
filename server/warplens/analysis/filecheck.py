"""The analysis of a file that is written for LLVM's FileCheck: one result for each target."""

from dataclasses import replace

from warplens.analysis.making import in_parallel
from warplens.analysis.messages import compiler_diagnostics, once
from warplens.analysis.places import Places
from warplens.analysis.result import Analysis, Result, Status
from warplens.code.targets import Target
from warplens.model import Diagnostic, Note, Severity
from warplens.project.build import Build
from warplens.project.settings import FileCheckSuite
from warplens.source.document import Document
from warplens.source.text import readable
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.filecheck import Complaint, filecheck
from warplens.toolchain.locate import MissingTool, Nvcc
from warplens.toolchain.messages import Message
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Compiled, Unit


def analyse_filecheck(
    document: Document, build: Build, suite: FileCheckSuite, nvcc: Nvcc, builder: Builder, job: Job
) -> Analysis:
    places = Places(document)
    compiled: dict[Target, Compiled] = {}

    def judge(target: Target) -> Result:
        result = Result(document.path.name, 1, target, Status.FAILED)
        flags = build.flags_for(target)
        unit = Unit(nvcc, document.path, document.text, document.text, flags, target, build.timeout, line_info=False)
        try:
            compiled[target] = made = builder.compile(unit, job)
            if made.ptx is None:
                return replace(result, reason=f"the file doesn't compile for {target}")
            dump = builder.dump(unit, made, suite.output, job)
            complaints = filecheck(document.text, dump, dict(suite.prefixes).get(target, ()), suite.options, job.cancel)
        except (Refused, MissingTool) as problem:
            return replace(result, failures=(document.error(document.lines.whole(1), "toolchain", str(problem)),))
        failures = tuple(_failure(each, places) for each in complaints)
        return replace(result, status=Status.FAILED if failures else Status.PASSED, failures=failures)

    results = in_parallel(judge, build.targets, builder.jobs)
    diagnostics = {
        result.target: [
            *result.failures,
            *(compiler_diagnostics(made, places) if (made := compiled.get(result.target)) else ()),
        ]
        for result in results
    }
    merged = tuple(once(diagnostics, build.targets))
    return Analysis(
        document.path, document.text, document, tuple(results), merged, build, targets=build.targets, compiled=compiled
    )


def _failure(complaint: Complaint, places: Places) -> Diagnostic:
    document = places.document
    span = document.lines.whole(complaint.line)
    if complaint.line:
        at = Message(Severity.ERROR, "", str(document.path), complaint.line, complaint.byte_column)
        span = replace(span, column=min(places.of_message(at)[1].column, span.end))
    notes = tuple(Note(document.path, span, readable(note)) for note in complaint.notes)
    return Diagnostic(document.path, span, Severity.ERROR, "filecheck", readable(complaint.text), notes)
