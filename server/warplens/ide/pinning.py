"""Write a few checks worth having from a kernel's code as it is today. Each is judged before it is offered."""

import re
from collections.abc import Iterator, Sequence

from warplens.analysis.result import Analysis, Result
from warplens.checks.judge import judge
from warplens.checks.patterns import literal
from warplens.checks.verdict import Subject
from warplens.ide.opcodes import opcodes
from warplens.model import Span
from warplens.source.attach import Kernel
from warplens.source.directives import Directive, read_directive

_MOST_POSITIVE = 5
_REGISTER_GRAIN = 8
"""Registers are handed out in eights, so a budget between two of them guards nothing more."""
_WORTH_KEEPING = [
    re.compile(pattern)
    for pattern in (
        r"tcgen05\.mma|wgmma\.mma_async|wmma\.mma|mma(\.sp\S*?)?\.sync\.aligned\.m\w+",
        r"(ld|st)\S*\.global\S*\.v[248]",
        r"cp\.async\.bulk(\.tensor)?(?=\.(\dd|shared|global))|cp\.async\.c[ag]|ldmatrix|stmatrix",
        r"(fma|add|mul)\S*\.b?f16x2",
        r"(ld|st)\S*\.shared\S*\.v[248]",
        r"shfl\.sync|redux\.sync|dp4a",
    )
]
_ELSE = [re.compile(pattern) for pattern in (r"fma\S*", r"ld\.global\.nc", r"(atom|red)\.\w+", r"st\.global")]


def pinned(analysis: Analysis, kernel: Kernel, results: Sequence[Result]) -> list[str]:
    """Directives that the kernel lacks, and that hold on all its targets and instances."""
    built = [each for each in results if each.ptx]
    if not built or not all(each.resources for each in built):
        return []
    present = list(dict.fromkeys(opcode for each in built if each.ptx for opcode in opcodes(each.ptx)))

    def positive(patterns: Sequence[re.Pattern[str]]) -> list[str]:
        found = dict.fromkeys(each[0] for pattern in patterns for opcode in present if (each := pattern.match(opcode)))
        return [line for opcode in found for line in _narrowed("CHECK", literal(opcode), built)]

    lines = positive(_WORTH_KEEPING)[:_MOST_POSITIVE] or positive(_ELSE)[:2]
    lines += _narrowed("CHECK-NOT", r"\.local", built)
    if any(opcode.endswith(".f32") for opcode in present):  # One literal with no f brings in doubles.
        lines += _narrowed("CHECK-NOT", r"\.f64", built)
    if not any(check.spec.name == "CHECK-BUDGET" for check in kernel.checks):
        lines += _narrowed("CHECK-BUDGET", _budget(built), built)
    written = {(check.name, check.argument) for check in kernel.checks}
    return [line for line in lines if (_read(line).name, _read(line).argument) not in written]


def _budget(results: Sequence[Result]) -> str:
    used = [each.resources for each in results if each.resources]
    regs = min(255, -(-max(each.regs for each in used) // _REGISTER_GRAIN) * _REGISTER_GRAIN)
    spills, smem = max(each.spills for each in used), max(each.smem for each in used)
    return f"regs <= {regs}, spills {f'<= {spills}' if spills else '== 0'}" + f", smem <= {smem}" * bool(smem)


def _narrowed(name: str, argument: str, results: Sequence[Result]) -> Iterator[str]:
    """The check with the first selector under which it holds, if there is one."""
    check = _read(f"{name}: {argument}")
    holding = [each for each in results if _holds(check, each)]
    failing = [each for each in results if all(each is not other for other in holding)]
    if not failing:
        yield f"{name}: {argument}"
        return
    bad_targets, bad_instances = {each.target for each in failing}, {_instance(each) for each in failing}
    targets = [str(each.target) for each in holding if each.target not in bad_targets]
    instances = [_instance(each) for each in holding if _instance(each) not in bad_instances]
    for parts in (targets, instances, *([str(each.target), _instance(each)] for each in holding[:1])):
        line = f"{name}[{', '.join(dict.fromkeys(filter(None, parts)))}]: {argument}"
        narrow = _read(line)
        if not narrow.mistake and not any(each.fits(narrow.selector) for each in failing):
            yield line
            return


def _instance(result: Result) -> str:
    return next(iter(result.spellings), result.ptx.name.arguments if result.ptx else "")


def _read(line: str) -> Directive:
    directive = read_directive(line, Span(1, 1, len(line) + 1))
    assert directive is not None
    return directive


def _holds(check: Directive, result: Result) -> bool:
    assert result.built and result.built.artifacts.assembled
    built, assembled = result.built, result.built.artifacts.assembled
    subject = Subject(
        built.ptx, built.module, built.target, lambda name: (), built.resources, None, assembled.relocatable
    )
    return all(verdict.held and not verdict.warning for verdict in judge([check], subject))
