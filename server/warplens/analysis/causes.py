"""Name the cause of errors that come from the setup, and say once what was guessed."""

import re
from collections.abc import Sequence

from warplens.analysis.artifacts import Artifacts
from warplens.analysis.inputs import Inputs
from warplens.lazy import lazy_pattern
from warplens.model import Diagnostic, Note
from warplens.project.files import is_installed
from warplens.project.infer.headers import missing_header, places_of, why_missing
from warplens.project.infer.tree import read_tree, text_of
from warplens.structs import replace
from warplens.toolchain.compile import cuda_version

_UNDEFINED = lazy_pattern(r'identifier "(\w+)" is undefined')
_SCRIPTS = (".py", ".sh", ".mk", ".cmake", ".txt", ".md", ".json", "akefile")
_MOST_READ = 200
_MOST_NOTES = 8
_FEW = 3
"""So many errors beside that of a macro are likely the user's own, and stay."""


def with_causes(diagnostics: Sequence[Diagnostic], inputs: Inputs, made: Artifacts) -> list[Diagnostic]:
    """The compiler's diagnostics of one compile of `inputs`."""
    errors = [each for each in diagnostics if each.is_error]
    if errors and (header := missing_header(errors[-1].message)):
        inquiry = inputs.build.provenance.inquiry
        places = tuple(places_of(header, inquiry))
        why, package = why_missing(header, inquiry, cuda_version(inputs.nvcc), made.unit.flags)
        return [
            replace(each, message=f"{each.message}; {why}", header=header, places=places, package=package)
            if each is errors[-1]
            else each
            for each in diagnostics
        ]
    undefined = {id(each): found[1] for each in errors if (found := _UNDEFINED.fullmatch(each.message))}
    setters = _unset_macros(list(dict.fromkeys(undefined.values())), inputs, made) if undefined else {}
    first = next((each for each in errors if undefined.get(id(each)) in setters), None)
    if not first and (unread := inputs.build.provenance.unread) and len(errors) > 1 + _FEW:
        return _folded(diagnostics, errors[0], f"this was compiled without the flags of {unread}", errors[1:])
    if not first:
        return list(diagnostics)
    later = errors[errors.index(first) + 1 :]
    others = [each for each in later if undefined.get(id(each)) not in setters]
    folded = later if len(others) > _FEW else [each for each in later if each not in others]
    names, where = ", ".join(list(setters)[:_MOST_NOTES]), next(filter(None, setters.values()), "")
    cause = f"no flag and no included file defines {names}{where and f', which {where} sets'}"
    cause += f": if that is a macro, add -D{next(iter(setters))}=… to a FLAGS line, or to `flags` in warplens.toml"
    return _folded(diagnostics, first, cause, folded)


def _folded(
    diagnostics: Sequence[Diagnostic], first: Diagnostic, cause: str, folded: Sequence[Diagnostic]
) -> list[Diagnostic]:
    message = f"{first.message}; {cause}" + f" ({len(folded)} more errors may follow from this)" * (len(folded) > 1)
    notes = (*first.notes, *(Note(each.path, each.span, each.message) for each in folded[:_MOST_NOTES]))
    return [
        replace(each, message=message, notes=notes) if each is first else each
        for each in diagnostics
        if each not in folded
    ]


def _unset_macros(names: Sequence[str], inputs: Inputs, made: Artifacts) -> dict[str, str]:
    """Those that a build would define, each with the script nearby that does, if there is one."""
    own, inquiry = inputs.document.path, inputs.build.provenance.inquiry
    folders = [read_tree(each, depth=0).files for each in inquiry.folders[:2]]
    nearby = [f"{folder}/{name}" for each in folders for folder in each for name in sorted(each[folder])]
    scripts = {each: text_of(each) for each in [path for path in nearby if path.endswith(_SCRIPTS)][:_MOST_READ]}
    included = [each for each in (made.compiled.includes if made.compiled else ()) if not is_installed(each, own)]
    sources = [inputs.document.text, *map(text_of, included[:_MOST_READ])]
    found = {}
    for name in names:
        sets = re.compile(rf"""-D ?{name}\b|\[["']{name}["']\] *=|["']{name}["'] *:""")
        setter = next((inquiry.shown(path) for path, text in scripts.items() if name in text and sets.search(text)), "")
        declares = re.compile(rf"(?:define|int|auto|using|typename|class|struct|size_t|bool|float)\s+{name}\b")
        is_declared = any(name in text and declares.search(text) for text in sources)
        if not is_declared and (setter or (name.isupper() and len(name) > 1)):
            found[name] = setter
    return found


def missing_wheel(diagnostics: Sequence[Diagnostic]) -> str | None:
    """The package of NVIDIA's that would mend a failed compile."""
    return next((each.package for each in diagnostics if each.package.startswith("nvidia-")), None)
