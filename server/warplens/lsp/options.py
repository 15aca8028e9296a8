"""The editor's settings."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import astuple

from warplens.model import UserError
from warplens.project.files import fits_glob
from warplens.project.schema import Schema, Text, convert
from warplens.project.settings import Settings, read_overrides

_ORIGIN = "the editor's settings"
_OVERRIDES = {
    "nvcc": "nvcc",
    "arch": "arch",
    "flags": "flags",
    "compileCommands": "compile-commands",
    "python": "python",
    "primed": "primed",
    "infer": "infer",
    "compileTimeout": "compile-timeout",
}


class _EditorKeys(Schema, frozen=True, rename="camel"):
    exclude: tuple[Text, ...] = ()
    hide_compiler_diagnostics_without_checks: bool = False
    compile_ahead: bool = True
    inlay_hints: bool = True
    code_lens: bool = True
    lint: bool = True


class Options(Struct, frozen=True):
    given: Mapping[str, object] = field(default_factory=dict)
    """What overrides warplens.toml, under that file's keys."""
    exclude: tuple[str, ...] = ()
    hide_compiler: bool = False
    compile_ahead: bool = True
    inlay_hints: bool = True
    code_lens: bool = True
    lint: bool = True
    fault: str = ""
    """Why the settings can't be used. Nothing is checked then, since it would be with the wrong ones."""

    def overrides(self, folder: Path) -> Settings:
        """Raises UserError."""
        if self.fault:
            raise UserError(self.fault)
        return read_overrides(self.given, folder, _ORIGIN)

    def excludes(self, path: Path, folder: Path) -> bool:
        return any(fits_glob(path, glob.lstrip("/"), Path("/") if glob[:1] == "/" else folder) for glob in self.exclude)


def read_options(values: object) -> Options:
    """Keys that we don't know are the client's own."""
    if not values:  # Lua sends an empty table as a list.
        return Options()
    if not isinstance(values, dict):
        return Options(fault=f"{_ORIGIN}: must be an object, not {values!r}")
    values = {key: value for key, value in values.items() if value not in (None, "", [], {})}
    try:
        own = convert({key: values.get(key) for key in _EditorKeys.__struct_encode_fields__}, _EditorKeys, _ORIGIN)
        options = Options({ours: values.get(theirs) for theirs, ours in _OVERRIDES.items()}, *astuple(own))
        options.overrides(Path("/"))
    except UserError as error:
        return Options(fault=str(error))
    return options
