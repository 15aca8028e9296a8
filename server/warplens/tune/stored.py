"""A file's stored winners, for an editor: quickly, and with no compile."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from warplens.analysis.result import Analysis
from warplens.model import UserError
from warplens.source.attach import Kernel
from warplens.source.document import Document
from warplens.source.table import Kind
from warplens.source.tuning.expressions import Number, parameter_value
from warplens.source.tuning.spec import Instance, TuneSpec
from warplens.tune.fingerprints import looks_stale
from warplens.tune.planning import file_key, tuned_instances
from warplens.tune.store import Searched, Winner, read_store, store_path


class StoredWinner(Struct, frozen=True):
    line: int
    """Of the kernel's name."""
    kernel: str
    device: str
    size: Mapping[str, Number]
    mode: str
    id: str
    median_ms: float
    is_stale: bool
    search: Searched | None

    @property
    def title(self) -> str:
        row = ", ".join([self.device, *(f"{name}={value}" for name, value in self.size.items()), self.mode])
        row += f"; best of {self.search.tried:,} out of {self.search.of:,}" if self.search else ""
        return f"{'stale: ' * self.is_stale}{self.id} {self.median_ms:.3g} ms ({row})"


def tuned_kernels(document: Document) -> list[Kernel]:
    """Those that `tune` gives rows; not those that only serve as a reference or a rival."""
    has_any = bool(document.of_kind(Kind.TUNE))
    return list(dict.fromkeys(each.spec.kernel for each in tuned_instances(document))) if has_any else []


def stored_winners(analysis: Analysis) -> list[StoredWinner]:
    """None if the store is damaged, which `tune` reports."""
    document = analysis.document
    if not document or not document.of_kind(Kind.TUNE):
        return []
    try:
        found = winners_in(document, store_path(document.path))
    except UserError:
        return []
    return [
        StoredWinner(
            instance.spec.kernel.item.name_span.line,
            each.key.kernel,
            each.key.device,
            dict(each.key.size),
            each.key.mode,
            each.id,
            each.median_ms,
            is_stale,
            each.search,
        )
        for instance, each, is_stale in found
    ]


def winners_in(document: Document, store: Path) -> list[tuple[Instance, Winner, bool]]:
    """Those of the kernels and modes that the file still has, and whether each looks stale. Raises UserError."""
    file, instances = file_key(document.path, store), {each.name: each for each in tuned_instances(document)}
    found = []
    for key, winner in read_store(store).items():
        if key.file == file and (instance := instances.get(key.kernel)) and key.mode in instance.spec.modes:
            is_stale = not _is_listed(winner, instance) or looks_stale(winner, document, instance.spec, store.parent)
            found.append((instance, winner, is_stale))
    return found


def _is_listed(winner: Winner, instance: Instance) -> bool:
    """Whether the TUNE lines still have its values."""
    for each in (instance, *(rival.what for rival in instance.spec.rivals)):
        if isinstance(each, Instance):
            if winner.id.startswith(f"{each.name}[") or winner.id == each.name:
                return _has_values(each.spec, winner)
        elif str(each) == winner.id:
            return True
    return False


def _has_values(spec: TuneSpec, winner: Winner) -> bool:
    return spec.parameters.keys() == winner.config.keys() and all(
        value in map(parameter_value, spec.parameters[name].values) for name, value in winner.config.items()
    )
