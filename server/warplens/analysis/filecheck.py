"""The analysis of a file that is written for LLVM's FileCheck: one result for each target."""

from warplens.analysis.artifacts import Artifacts, in_parallel
from warplens.analysis.inputs import Inputs
from warplens.analysis.messages import compiler_diagnostics, once
from warplens.analysis.places import Places
from warplens.analysis.result import Analysis, Result, Status
from warplens.model import Code, Diagnostic, Note, Severity
from warplens.project.settings import FileCheckSuite
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.filecheck import Complaint, filecheck
from warplens.toolchain.locate import MissingTool
from warplens.toolchain.messages import Message
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Unit, Variant


def analyse_filecheck(inputs: Inputs, suite: FileCheckSuite, builder: Builder, job: Job) -> Analysis:
    document, text, build, places = inputs.document, inputs.document.text, inputs.build, Places(inputs.document)

    def judge(variant: Variant) -> tuple[Result, Artifacts]:
        result, target = Result(document.path.name, 1, variant.target, variant=variant), variant.ptx_target
        unit = Unit(inputs.nvcc, document.path, text, text, variant.flags, target, build.timeout, line_info=False)
        made = Artifacts(unit := replace(unit, machine=variant.virtual and variant.target))
        try:
            made = Artifacts(unit, compiled=(compiled := builder.compile(unit, job)))
            if compiled.ptx is None:
                return replace(result, problem=f"the file doesn't compile for {variant}"), made
            dump = builder.dump(unit, compiled, suite.output, job)
            complaints = filecheck(document.text, dump, dict(suite.prefixes).get(target, ()), suite.options, job.cancel)
            failures = tuple(_failure(each, places) for each in complaints)
        except (Refused, MissingTool) as problem:
            failures = (document.error(document.lines.whole(1), Code.TOOLCHAIN, str(problem)),)
        return replace(result, status=Status.FAILED if failures else Status.PASSED, failures=failures), made

    judged = dict(in_parallel(judge, inputs.variants, builder.jobs))
    said = {result.variant: [*result.failures, *compiler_diagnostics(made, places)] for result, made in judged.items()}
    artifacts = {result.variant: made for result, made in judged.items()}
    return Analysis(document.path, document.text, document, tuple(judged), tuple(once(said)), build, (), artifacts)


def _failure(complaint: Complaint, places: Places) -> Diagnostic:
    document = places.document
    span = document.lines.whole(complaint.line)
    if complaint.line:
        at = Message(Severity.ERROR, "", str(document.path), complaint.line, complaint.byte_column)
        span = replace(span, column=min(places.of_message(at)[1].column, span.end))
    notes = tuple(Note(document.path, span, note) for note in complaint.notes)
    return Diagnostic(document.path, span, Severity.ERROR, Code.FILECHECK, complaint.text, notes)
