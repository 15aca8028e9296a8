"""The lenses of TUNE kernels, which come from the store on disk and not from an analysis."""

from collections.abc import Iterator

from warplens.code.names import Name
from warplens.ide.lenses import Lens
from warplens.ide.view import Snapshot
from warplens.source.table import Kind

_MOST_WINNERS = 2


def tuning_lenses(snapshot: Snapshot) -> Iterator[Lens]:
    """Each stored winner, or else an offer to tune."""
    document = snapshot.analysis.document
    if not document or not document.of_kind(Kind.TUNE):
        return
    from warplens.tune.stored import stored_winners, tuned_kernels

    winners = sorted(stored_winners(snapshot.analysis), key=lambda each: not each.is_stale)
    for item in (kernel.item for kernel in tuned_kernels(document)):
        own = [each for each in winners if each.line == item.name_span.line]
        titles = [each.title if each.is_stale else f"tuned: {each.title}" for each in own[:_MOST_WINNERS]]
        titles += [f"and {len(own) - _MOST_WINNERS} more"] * (len(own) > _MOST_WINNERS)
        name = Name.parse(own[0].kernel).qualified if own else item.name
        yield from (Lens(item.first_line, title, name) for title in titles or ["Tune this kernel"])
