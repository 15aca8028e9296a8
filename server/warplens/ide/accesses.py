"""What the accesses of a line cost, with a picture of their lanes."""

from collections.abc import Iterator

from warplens.access.model import SAMPLE_STEPS, Counted
from warplens.access.pattern import picture, summary
from warplens.access.tally import Doubt
from warplens.analysis.result import BuiltKernel
from warplens.code.instructions import Origin
from warplens.ide.markdown import code, fenced
from warplens.ide.view import Snapshot
from warplens.source.body import statement_lines

_MOST_KERNELS = 3


def access_hover(built: Snapshot, line: int) -> Iterator[str]:
    """Instances that agree share a paragraph."""
    analysis = built.analysis
    numbers = statement_lines(analysis.document, line) if analysis.document else [line]
    wanted = {Origin(path, each) for path in analysis.own_paths for each in numbers}
    kernels = (
        each
        for each in analysis.built
        if each.sass and any(not wanted.isdisjoint(chain) for chain in set(each.sass.origins))
    )
    said: dict[tuple[str, ...], list[BuiltKernel]] = {}
    for _, kernel in zip(range(_MOST_KERNELS), kernels, strict=False):
        said.setdefault(tuple(_paragraphs(kernel, wanted)), []).append(kernel)
    for paragraphs, (first, *_others) in said.items():
        if paragraphs and len(said) > 1:
            yield f"In {code(str(first.name))} · {first.variant.label}"
        yield from paragraphs


def _paragraphs(kernel: BuiltKernel, wanted: set[Origin]) -> Iterator[str]:
    model = kernel.accesses()
    for run in model.runs(SAMPLE_STEPS) if model and model.has_access_on(wanted) else ():
        kinds: dict[str, list[Counted]] = {}
        for each in run.counted:
            if not wanted.isdisjoint(each.instruction.origins):
                kinds.setdefault(f"**{each.space.capitalize()} {each.noun}**", []).append(each)
        for title, counted in kinds.items():
            requests = [each.tally.worst for each in counted if each.tally.worst]
            doubt = next((each.tally.doubt for each in counted if not each.tally.worst), None)
            if request := max(requests, key=lambda each: (each.actual - each.ideal, each.actual), default=None):
                yield f"{title} · {summary(request, counted[0].space)}"
                if request.actual > request.ideal:
                    yield fenced(picture(request, counted[0].space).splitlines(), "text")
            if doubt is Doubt.DATA or not request:
                yield f"{title} · {'another' if request else 'it'} {doubt}"
        if kinds:
            guess = f", and a guess of {code(str(run.trial))}" * bool(run.trial.assumed)
            known = f", from {run.launch.source}" * (None not in run.launch.block)
            yield f"*For the worst warp of the first block{known}{guess}.*"
            return
