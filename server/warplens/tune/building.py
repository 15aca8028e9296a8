"""Compile one configuration through the pipeline of `check`, and keep only what tuning needs of it."""

import hashlib
import zlib
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from msgspec import Struct, field

from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.analysis.result import COMPILER_CODES, Analysis, Result, Status
from warplens.code.canonical import canonical
from warplens.code.names import Name
from warplens.code.ptx import Module, read_ptx
from warplens.code.resources import Resources
from warplens.encoding import to_bytes, to_text
from warplens.lazy import lazy_pattern
from warplens.model import Code, Diagnostic
from warplens.source.table import Kind
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.tune.formats import arithmetic_formats
from warplens.tune.limits import Bounds
from warplens.tune.signatures import Probe, Slot, next_probe, slots_of

_REDEFINED = lazy_pattern(r"""["'](\w+)["'] (?:macro )?redefined""")
_MOST_ROUNDS = 8
"""Of questions about members, and so how deep structs may nest."""
_settled: dict[tuple[Path, int, tuple[str, ...]], Probe] = {}
"""What a kernel's last configuration had to be asked, which most likely suits the next."""


class Order(Struct, frozen=True):
    """One kernel instance, with one value for each parameter."""

    kernel: str
    """`ns::copy<float, 16>`."""
    start: int
    """The offset of its definition, which tells overloads apart."""
    parameters: tuple[tuple[str, str], ...]
    given: tuple[str, ...]
    """The names in TUNE-ARGS, but for buffers that only a tensor map leads to."""
    made: tuple[str, ...] = ()
    """Those that Python makes."""


class KernelCode(Struct, frozen=True):
    symbol: str
    cubin: bytes
    relocatable: bool
    resources: Resources
    bounds: Bounds
    formats: Mapping[str, str]
    slots: tuple[Slot, ...]
    packed_ptx: bytes
    includes: tuple[str, ...]

    def module(self) -> Module:
        return read_ptx(to_text(zlib.decompress(self.packed_ptx)), "/")

    def digest(self) -> str:
        """The same for two kernels that CHECK-EQUALS calls equal. It takes a while, so only winners are asked."""
        module = self.module()
        lines = (line.key for line in canonical(module.functions[self.symbol], module, flat=True))
        return hashlib.sha256(to_bytes("\n".join(lines))).hexdigest()[:32]


class Built(Struct, frozen=True):
    code: KernelCode | None
    rejection: str = ""
    """Why there is no code, or which of the kernel's own checks the code fails."""
    errors: tuple[Diagnostic, ...] = ()
    """The compiler's."""
    redefined: Mapping[str, Diagnostic] = field(default_factory=dict)
    """The parameters that a source file defined again."""


def build(order: Order, request: Request, builder: Builder, job: Job) -> Built:
    """`request` has the file's text and one target."""
    plain_name = Name.parse(order.kernel).qualified
    request = replace(request, kernels=(plain_name,), parameters=dict(order.parameters), own_checks=True, alone=True)
    analysis, built = _settle(order, request, builder, job)
    redefined = {
        found[1]: each
        for each in analysis.diagnostics
        if each.code == Code.NVCC and (found := _REDEFINED.search(each.message)) and found[1] in request.parameters
        if _is_in_a_file(each, analysis)
    }
    return replace(built, redefined=redefined)


def _settle(order: Order, request: Request, builder: Builder, job: Job) -> tuple[Analysis, Built]:
    """Compile until the answers raise no new question. One that doesn't compile is dropped."""
    text, key = request.text or "", (request.path, order.start, order.given)
    last_line = text.count("\n") + 1
    probe, refused = _settled.get(key, Probe()), set[str]()
    for rounds in count(1):
        asked = probe.text(order.kernel)
        analysis = analyse(replace(request, text=text + asked), builder, job)
        errors = [d for d in analysis.diagnostics if d.is_error and d.code in (*COMPILER_CODES, Code.TOOLCHAIN)]
        if own := tuple(d for d in errors if d.path != request.path or d.span.line <= last_line or not asked):
            return analysis, Built(None, f"compile error: {own[0].message}", own)
        if errors:
            refused |= probe.blamed(order.kernel, [each.span.line - last_line + 1 for each in errors])
            probe = probe.without(refused)
            continue
        built = _of(analysis, order, probe)
        compiled = next((each.compiled for each in analysis.artifacts.values() if each.compiled), None)
        if not built.code or not compiled:
            break
        better = next_probe(probe, built.code.slots, order.given, order.made, text, compiled).without(refused)
        if better == probe or rounds >= _MOST_ROUNDS + len(refused):
            _settled[key] = probe
            break
        probe = better
    return analysis, built


def _is_in_a_file(warning: Diagnostic, analysis: Analysis) -> bool:
    """A parameter overrides a -D of the project's, which the preprocessor calls a redefinition too."""
    lines = analysis.document.lines if analysis.document else None
    return warning.path != analysis.path or bool(lines and "define" in lines.line(warning.span.line))


def _of(analysis: Analysis, order: Order, probe: Probe) -> Built:
    results = [each for each in analysis.results if each.kernel and each.kernel.item.start == order.start]
    found = [each for each in results if each.ptx and each.answers_to(order.kernel)]
    result = found[0] if found else None
    if len(found) > 1:
        return Built(None, f"'{order.kernel}' has several instances; say which with a line such as '// INSTANCE: <4>'")
    if not result or not result.built or not result.kernel or not analysis.document:
        return Built(None, _absence(results, order))
    function, compiled, assembled = result.built.ptx, result.built.artifacts.compiled, result.built.artifacts.assembled
    if not compiled or not assembled or not assembled.cubin or not result.resources:
        return Built(None, f"compile error: {result.reason or 'ptxas made no code for it'}")
    try:
        slots = slots_of(function, result.kernel.item, analysis.document, compiled, probe)
    except ValueError as error:
        return Built(None, str(error))
    has_callees = len(compiled.module.functions) > len(compiled.module.entries)
    callees = compiled.module.callees(function) if has_callees else []
    code = KernelCode(
        symbol=function.symbol,
        cubin=assembled.cubin,
        relocatable=assembled.relocatable,
        resources=result.resources,
        bounds=Bounds.of(function, callees),
        formats=arithmetic_formats((function, *callees)),
        slots=slots,
        packed_ptx=zlib.compress(to_bytes(compiled.ptx or ""), 1),
        includes=tuple(compiled.includes),
    )
    return Built(code, _failed_checks(result))


def _absence(results: list[Result], order: Order) -> str:
    for failure in (each for result in results for each in result.failures if each.code == Code.BAD_INSTANCE):
        return f"compile error: {failure.message}"
    if any(each.kernel and each.kernel.item.is_template and not each.kernel.of_kind(Kind.INSTANCE) for each in results):
        return f"'{order.kernel}' is a template with no instance; add a line such as '// INSTANCE: <float>'"
    return f"the compiler made no kernel '{order.kernel}'; does an #if leave it out?"


def _failed_checks(result: Result) -> str:
    if result.status is not Status.FAILED:
        return ""
    failures = [each.message for each in result.failures]
    unjudged = [each.message for each in result.verdicts if each.held is None]
    return "; ".join(filter(None, [*failures, *unjudged, result.reason]))
