"""Draft a kernel's TUNE lines from its signature and its launch. They are guesses for the user to correct."""

import keyword
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.source.attach import Kernel
from warplens.source.constants import Constants
from warplens.source.document import Document
from warplens.source.launches import LaunchSite, launches_of
from warplens.source.selectors import split_commas
from warplens.source.table import Kind
from warplens.source.tokens import Token
from warplens.source.tuning.expressions import parse_expression
from warplens.source.tuning.fit import written_parameters
from warplens.source.tuning.spec import RESERVED
from warplens.source.tuning.types import Type, element_of, read_type

_MODES = {"e4m3": "fp8", "e5m2": "fp8", "bf16": "bf16", "f16": "fp16", "f32": "fp32", "f64": "fp64"}
_WHOLE = lazy_pattern(r"\b(?:u?int\w*|unsigned|long|short|\w*size_t|index_t|auto)\b")
_CAST = lazy_pattern(
    r"(?<!\w)\((?:unsigned|u?int\w*|long|size_t| )+\)|static_cast<[^<>]*>|\b(?:u?int|size_t)(?=\()|\w+::"
)
_CEILING = lazy_pattern(r"(?i)\b\w*(?:ceil_?div|div_?(?:round_?)?up|div_?ceil|cdiv)\w*(?=\()")
_ROUNDED_UP = lazy_pattern(r"\(([\w *]+) \+ (\w+)( - 1)?\) // (\w+)")
_MOST_STEPS = 200


class Draft(Struct, frozen=True):
    lines: list[str]
    reference: Kernel | None
    reference_lines: list[str]
    """The launch that the reference lacks."""


def can_draft(kernel: Kernel, document: Document) -> bool:
    return not kernel.of_kind(Kind.TUNE) and bool(written_parameters(kernel.item, document))


def draft(kernel: Kernel, document: Document, kernels: Sequence[Kernel], includers: Sequence[Document] = ()) -> Draft:
    """For a kernel that `can_draft`. Of the file's `kernels`, a plain one with the same parameters is its reference."""
    own = _Drafter(kernel, document, includers)
    alike = (each for each in kernels if each is not kernel and not each.item.is_template)
    names = own.parameters.keys()
    reference = next((e for e in alike if (written_parameters(e.item, document) or {}).keys() == names), None)
    todo = "correct these guesses" + ", and write the reference" * (not reference)
    lines = [f"TODO: {todo}", *own.space()]
    lines += [f"TUNE-SIZE: {name} = {value}" for name, value in own.sizes.items()]
    lines += [own.launch(), *own.arguments()]
    lines += [f"TUNE-REFERENCE: {reference.item.name if reference else f'reference.py:{kernel.item.plain_name}'}"]
    lines += [f"TUNE-MODE: {own.mode()}"]
    is_launched = not reference or any(each.spec.name == "TUNE-LAUNCH" for each in reference.directives)
    lacking = [_Drafter(reference, document, includers).launch()] if reference and not is_launched else []
    return Draft(lines, reference, lacking)


class _Drafter:
    def __init__(self, kernel: Kernel, document: Document, includers: Sequence[Document]) -> None:
        self._kernel, self._document = kernel, document
        self._text = document.text[kernel.item.start : kernel.item.end]
        sites = (site for each in (document, *includers) for site in launches_of(each, kernel.item.name))
        self._site: LaunchSite | None = next(sites, None)
        position = document.lines.range(kernel.item.start, kernel.item.end).start
        self._constants = self._site.constants() if self._site else Constants(document, position)
        self.parameters = written_parameters(kernel.item, document) or {}
        self._passed = dict(zip(self.parameters, self._site.arguments if self._site else (), strict=False))
        self._types = {name: "float" for name, kind, _ in self._template() if kind in ("class", "typename")}
        self._types |= {name: given for name, _, given in self._template() if name in self._types and element_of(given)}
        self._leaves = dict(leaf for name, kind in self.parameters.items() for leaf in self._flattened(name, kind, 0))
        self.sizes = self._sizes()
        self._names = {text: name for name, text in self._passed.items() if name in self.sizes}
        """What the launch's own words are called in TUNE lines."""
        self._numbers: list[dict[str, str]] = [{}, {}, {}]
        """For each axis, the parameter that a number of the launch stands for."""
        self._tuned: dict[str, str] = {}
        self._steps = 0

    def _template(self) -> Iterator[tuple[str, str, str]]:
        """Each parameter's name, the first word of its type, and its argument in the launch or else its default."""
        head = self._kernel.item.signature.template if self._kernel.item.signature else ""
        passed = iter(self._site.template_arguments if self._site else ())
        for each in filter(None, split_commas(head.partition("<")[2].rpartition(">")[0])):
            declared, _, default = each.partition("=")
            words = [word for word in re.findall(r"\w+", declared) if word != "const"] or [""]
            yield words[-1], words[0], next(passed, default.strip())

    def _flattened(self, name: str, kind: Type, depth: int) -> Iterator[tuple[str, Type]]:
        """A struct of this file is given by its members."""
        kind = read_type(re.sub(r"\w+", lambda word: self._types.get(word[0], word[0]), kind.text.replace("[]", "*")))
        words = re.findall(r"\w+", kind.text.partition("<")[0])
        bodies = (_structs(self._document).get(word) for word in words)
        if kind.is_pointer or kind.element or depth > 4 or not (body := next(filter(None, bodies), None)):
            yield name, kind
            return
        for statement in re.sub(r"\b(?:public|private) :", "", body).split(";"):
            first, *others = (each.partition("=")[0] for each in split_commas(statement))
            found = re.fullmatch(r"([^()]*?)([*\s]*(?:__restrict__ )?\b\w+ *(?:\[.*\])?) *", first)
            if found and found[1].strip() and not re.search(r"\b(?:static|using|typedef|enum)\b", first):
                for declarator in (found[2], *others):
                    member = (re.findall(r"\w+", declarator.partition("[")[0]) or [""])[-1]
                    text = " ".join(f"{found[1]} {declarator.replace(member, '', 1)}".split())
                    yield from self._flattened(f"{name}.{member}", read_type(text), depth + 1)

    def _sizes(self) -> dict[str, int]:
        names = {
            name.rpartition(".")[2]: self._constants.value(self._passed.get(name, ""))
            for name, kind in self._leaves.items()
            if not kind.is_pointer and not kind.is_array and _WHOLE.search(kind.text) and not _is_vector(kind)
        }
        names = {name: value for name, value in names.items() if name not in RESERVED and not keyword.iskeyword(name)}
        factors = len(self._factors(list(names)))
        return {name: value or 1 << max(2, 20 // max(factors, 1)) for name, value in names.items()}

    def _factors(self, sizes: list[str]) -> list[str]:
        """Those of a buffer's length."""
        if {each.lower() for each in sizes} == {"m", "n", "k"}:
            return [f"max({sizes[0]}, {sizes[2]})", f"max({sizes[1]}, {sizes[2]})"]
        return sizes * 2 if len(sizes) == 1 and "blockIdx.y" in self._text else sizes

    def space(self) -> list[str]:
        """The template's numbers, the macros that have a default, and the block if the kernel reads its size."""
        arguments = []
        for name, kind, given in self._template():
            arguments.append(self._types.get(name, name))
            if kind == "bool":
                self._tuned[name] = "false, true"
            elif _WHOLE.fullmatch(kind):
                self._tuned[name] = _around(value := self._constants.value(given), name)
                for names in [self._names] if given.isidentifier() else self._numbers:
                    names.setdefault(given if given.isidentifier() else str(value), name)
            elif name not in self._types:
                arguments[-1] = given or name
        for name in re.findall(r"#\s*ifndef\s+(\w+)\s*#\s*define\s+\1[ \t]+[0-9]", self._document.text):
            if re.search(rf"\b{name}\b", self._text) and name not in RESERVED:
                self._tuned[name], self._names[name] = _around(self._constants.value(name), name), name
        block = self._extents(self._site.block if self._site else "") or self._default_block()
        if "blockDim" in self._text and all(map(str.isdecimal, block)):
            for extent, numbers, axis in zip(block, self._numbers, "XYZ", strict=False):
                name = f"BLOCK_{axis}" if len(block) > 1 else "BLOCK"
                while re.search(rf"\b{name}\b", self._document.text):
                    name += "_"
                if extent not in numbers:
                    numbers[extent], self._tuned[name] = name, _around(int(extent), name)
        lines = [f"TUNE: {name} = {values}" for name, values in self._tuned.items()]
        lacks_instance = self._tuned.keys() & arguments or (arguments and not self._kernel.of_kind(Kind.INSTANCE))
        return lines + [f"INSTANCE: <{', '.join(arguments)}>"] * bool(lacks_instance)

    def _default_block(self) -> list[str]:
        bound = re.search(r"__launch_bounds__\(\s*(\w+)", self._text)
        named = (name for name in self._tuned if re.search("(?i)thread|block", name))
        name = bound[1] if bound and (bound[1] in self._tuned or bound[1].isdecimal()) else next(named, "")
        return ["16", "16"] if "threadIdx.y" in self._text else [name or "256"]

    def launch(self) -> str:
        site = self._site
        block = self._extents(site.block if site else "") or self._default_block()
        sizes = [*self.sizes, "1"][: len(block)] if len(self.sizes) != 1 else [*self.sizes] * len(block)
        grid = self._extents(site.grid if site else "") or [
            f"cdiv({size}, {extent})" for size, extent in zip(reversed(sizes), block, strict=False)
        ]
        parts = {"grid": grid, "block": block, "smem": self._extents(site.smem if site else "") or ["0"]}
        texts = {key: list(map(_with_names, extents, self._numbers)) for key, extents in parts.items()}
        texts["grid"] = [old if old.isdecimal() else new for old, new in zip(grid, texts["grid"], strict=True)]
        shown = {key: each[0] if len(each) == 1 else f"({', '.join(each)})" for key, each in texts.items()}
        return "TUNE-LAUNCH: " + ", ".join(f"{key} = {text}" for key, text in shown.items() if text != "0")

    def _extents(self, text: str) -> list[str] | None:
        """A `dim3` or a number of the launch in the TUNE lines' own words, if it can be said in them."""
        self._steps = 0
        written = (text, "1", "1") if text in self._names else self._constants.extents(text)
        extents = [_tidied(self._translated(each)) for each in written or ()]
        while extents[1:] and extents[-1] == "1":
            extents.pop()
        try:
            is_known = all(parse_expression(each).names <= {*self.sizes, *self._tuned} for each in extents)
        except ValueError:
            return None
        return extents if is_known else None

    def _translated(self, text: str) -> str:
        def word(found: re.Match[str]) -> str:
            self._steps += 1
            if found[0] in self._names or found[0] in self._types:
                return self._names.get(found[0]) or self._types[found[0]]
            extents = self._constants.extents(found[1]) if found[2] else None
            meaning = extents["xyz".index(found[2])] if extents else self._constants.definition(found[0])
            if not meaning or self._steps > _MOST_STEPS:
                return found[0]
            return inner if re.fullmatch(r"\w+", inner := self._translated(meaning)) else f"({inner})"

        if text in self._names:
            return self._names[text]
        text = _CEILING.sub("cdiv", _CAST.sub("", text))
        return re.sub(r"\b([A-Za-z_]\w*)(?:\.([xyz])\b)?", word, re.sub(r"\s*/+\s*", " // ", text))

    def arguments(self) -> Iterator[str]:
        factors = self._factors(list(self.sizes)) or ["1048576"]
        line = ""
        for name, kind in self._leaves.items():
            if part := self._argument(name, kind, factors):
                if line and len(line) + len(part) > 100:
                    yield f"TUNE-ARGS: {line}"
                    line = ""
                line += ", " * bool(line) + part
        yield from [f"TUNE-ARGS: {line}"] * bool(line)

    def _argument(self, name: str, kind: Type, factors: list[str]) -> str | None:
        last = name.rpartition(".")[2]
        if kind.is_tensor_map:
            data = f"{last}_data = random(({', '.join((factors * 2)[:2])}), type = __half)"
            return f"{data}, {name} = tensor_map({last}_data, box = (64, 64))"
        if kind.is_pointer:
            uses = re.findall(rf"\b{last}\b\s*(\[[^;=]*\]\s*=(?!=))?", self._text.partition("{")[2])
            how = "random" if kind.is_const else "output" if uses and all(uses) else "inout"
            return f"{name} = {how}({' * '.join(factors)})"
        if last in self.sizes:
            return f"{name} = {last}" if "." in name else None
        if not kind.element:
            return f"{name} = args.py:{last}"
        passed = self._passed.get(name, "")
        value = passed if re.fullmatch(r"-?[0-9.]+f?|true|false", passed) else "1" if kind.element.is_whole else "1.0"
        return f"{name} = ({', '.join([value] * kind.element.lanes)})" if _is_vector(kind) else f"{name} = {value}"

    def mode(self) -> str:
        scalars = {kind.element.scalar for kind in self._leaves.values() if kind.element and kind.is_pointer}
        default = (
            "fp16" if any(kind.is_tensor_map for kind in self._leaves.values()) else "exact" if scalars else "fp32"
        )
        return next((mode for scalar, mode in _MODES.items() if scalar in scalars), default)


@lru_cache(maxsize=4)
def _structs(document: Document) -> dict[str, str]:
    """The text of each one's members, with a `;` for each pair of braces inside it."""
    words = [each.text for each in document.lexed.code if isinstance(each, Token)]
    found, opened = {}, [(0, list[str]())]
    for place, word in enumerate(words):
        if word == "{":
            opened.append((place, []))
        elif word != "}":
            opened[-1][1].append(word)
        elif len(opened) > 1:
            start, body = opened.pop()
            opened[-1][1].append(";")
            head = " ".join(words[max(0, start - 20) : start]).rpartition(";")[2]
            if named := re.search(r"(typedef )?\bstruct(?: \w+ \( \w+ \))?(?: (\w+))?(?: :[^(){}]*)?$", head):
                for name in filter(None, [named[2], *words[place + 1 : place + 2] * bool(named[1])]):
                    found[name] = " ".join(body)
    return found


def _is_vector(kind: Type) -> bool:
    return bool(kind.element and kind.element.lanes > 1)


def _around(value: int | None, name: str) -> str:
    is_block = bool(re.search("(?i)thread|block", name))
    value = value or (256 if is_block else 32 if re.match("(?i)b[mnk]|tile", name) else 2)
    values = (value // 2, value, value * 2) if value > 1 else (1, 2, 4)
    return ", ".join(str(each) for each in values if each <= 1024 or not is_block)


def _tidied(text: str) -> str:
    """`(n + 255) // 256` is `cdiv(n, 256)`."""

    def ceiling(found: re.Match[str]) -> str:
        is_one_less = found[2].isdecimal() and not found[3] and str(int(found[2]) + 1) == found[4]
        return f"cdiv({found[1]}, {found[4]})" if is_one_less or (found[3] and found[2] == found[4]) else found[0]

    text = re.sub(r"(?<![\w])\((\w+)\)", r"\1", " ".join(text.split()))
    return _ROUNDED_UP.sub(ceiling, text)


def _with_names(text: str, numbers: dict[str, str]) -> str:
    return re.sub(r"\b[0-9]+\b", lambda number: numbers.get(number[0], number[0]), text)
