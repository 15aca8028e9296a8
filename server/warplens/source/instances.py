"""Write the text that the compiler gets: the file, with its INSTANCE and KERNEL lines made into code.

Each request becomes a tag, a device variable that holds the kernel's address. The PTX then says which entry the
request means, with typedefs and default arguments resolved by the compiler.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from warplens.code.names import Name
from warplens.code.ptx import TAG_PREFIX
from warplens.lazy import lazy_pattern
from warplens.source.attach import Kernel, attach
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.items import Item, Role
from warplens.source.outline import ItemKind
from warplens.source.parameters import parameters_in
from warplens.source.selectors import is_argument_list
from warplens.source.table import Kind
from warplens.source.tokens import PreprocessorLine

_WORD = lazy_pattern(r"\w+")


class Tag(Struct, frozen=True):
    symbol: str
    directive: Directive
    item: Item
    arguments: str
    """`<float, 4>`, with TUNE parameters put in."""


class Instantiated(Struct, frozen=True):
    text: str
    """Its lines keep their numbers, through `#line`."""
    cache_text: str
    """The text less its directives: two texts that agree in this compile alike."""
    tags: tuple[Tag, ...]
    macros: tuple[str, ...]
    """`NAME=VALUE` for each TUNE parameter that is a macro."""


def instantiate(
    document: Document, values: Mapping[str, str], without: Collection[int] = (), is_included: bool = False
) -> Instantiated:
    """`values` are those of TUNE parameters; one that is not given keeps the file's default, else its first value.

    The requests on the lines `without` are left out.
    """
    kernels = attach(document, _role).kernels
    templates = Counter(kernel.item.name for kernel in kernels if kernel.item.is_template)
    prefix = TAG_PREFIX + "0" * is_included  # Its includer may have a request on a line of the same number.
    tags: list[Tag] = []
    macros: dict[str, str] = {}
    insertions: list[tuple[int, int, str]] = []
    for kernel in kernels:
        parameters = parameters_in(kernel.directives)
        chosen = {each.name: each.values[0] for each in parameters if each.name not in document.macros.defined}
        chosen |= {each.name: values[each.name] for each in parameters if each.name in values}
        lists = [*(each.argument for each in kernel.of_kind(Kind.INSTANCE)), _own_arguments(kernel.item)]
        named = {word for each in lists for word in _WORD.findall(each)}
        for name in chosen.keys() - named:
            macros.setdefault(name, chosen[name])
        new = [tag for tag in _tags(kernel, chosen, prefix) if tag.directive.line not in without]
        if new:
            end = kernel.item.end
            code = "".join(_code(tag, templates[kernel.item.name] > 1) for tag in new)
            insertions.append((end, end, f"{code}\n#line {kernel.item.last_line}\n"))
            tags += new
    insertions = sorted([*insertions, *_for_pragmas(document, macros)]) if macros else insertions
    comments = [
        (document.offset(directive.span), document.lines.end(directive.line), "")
        for directive in document.directives
        if not document.lines.line(directive.line).rstrip().endswith("\\")
    ]
    return Instantiated(
        _edited(document.text, insertions),
        _edited(document.text, sorted(insertions + comments)),
        tuple(tags),
        tuple(f"{name}={value}" for name, value in sorted(macros.items())),
    )


def _own_arguments(item: Item) -> str:
    """Those of `KERNEL: gemm<BM, BN>`."""
    return Name.parse(item.name).arguments if item.shape is None else ""


def _put_in(values: Mapping[str, str], text: str) -> str:
    return _WORD.sub(lambda word: values.get(word[0], word[0]), text)


def _for_pragmas(document: Document, macros: Mapping[str, str]) -> Iterator[tuple[int, int, str]]:
    """The preprocessor leaves `#pragma unroll DEPTH` as it is, and the compiler knows no macros."""
    for line in document.preprocessor_lines():
        if line.name == "pragma" and line.tokens and line.tokens[0].text.endswith("unroll"):
            yield from ((each.start, each.end, macros[each.text]) for each in line.tokens[1:] if each.text in macros)
    # A number that nothing here uses is meant for a header, whose pragmas find a constant of its name.
    if document.of_kind(Kind.KERNEL) or re.search(r'#\s*include\s*"', document.text):
        launches = [each.argument for each in document.of_kind(Kind.TUNE) if each.spec.name == "TUNE-LAUNCH"]
        code = [each.tokens if isinstance(each, PreprocessorLine) else [each] for each in document.lexed.code]
        used = {*(token.text for tokens in code for token in tokens), *_WORD.findall(" ".join(launches))}
        for name, value in sorted(macros.items()):
            if name not in used and value.isdecimal():
                hidden = f'#pragma push_macro("{name}")\n#undef {name}\n'
                yield 0, 0, f'{hidden}enum {{ {name} = {value} }};\n#pragma pop_macro("{name}")\n#line 1\n'


def _role(item: Item) -> Role:
    """A macro from a header can make any template a kernel, which only the compile will tell."""
    return Role.KERNEL if item.shape is ItemKind.FUNCTION and item.is_template else item.guess


def _tags(kernel: Kernel, values: Mapping[str, str], prefix: str) -> list[Tag]:
    item = kernel.item
    requests = [
        (each, _put_in(values, each.argument))
        for each in kernel.of_kind(Kind.INSTANCE)
        if not each.mistake and is_argument_list(each.argument) and takes_instances(item)
    ]
    if item.shape is None and not requests:
        requests = [(each, _put_in(values, _own_arguments(item))) for each in kernel.of_kind(Kind.KERNEL)]
    if not item.complete or any(each.mistake for each in kernel.of_kind(Kind.KERNEL)):
        return []
    return [Tag(f"{prefix}{directive.line}", directive, item, arguments) for directive, arguments in requests]


def takes_instances(item: Item) -> bool:
    return item.is_template or item.name.endswith(")") or (item.shape is None and not Name.parse(item.name).arguments)


def _code(tag: Tag, is_overloaded: bool) -> str:
    item, signature = tag.item, tag.item.signature
    name = signature.name if signature else item.name.removesuffix(_own_arguments(item))
    if item.name.endswith(")"):  # Made by a macro, whose first argument is the name by custom.
        name = re.split(r"[(),]", item.name)[1]
    address, alias = f"{name}{tag.arguments}", ""
    if is_overloaded and signature:
        types = ", ".join(parameter.declaration for parameter in signature.parameters())
        alias = f"{signature.template} using {tag.symbol}_type = void (*)({types}); "
        address = f"({tag.symbol}_type{tag.arguments}){address}"
    return f'\n#line {tag.directive.line}\n{alias}extern "C" {{ __device__ void* {tag.symbol} = (void*){address}; }}'


def _edited(text: str, edits: list[tuple[int, int, str]]) -> str:
    parts: list[str] = []
    done = 0
    for start, end, new in edits:
        parts += text[done:start], new
        done = end
    return "".join([*parts, text[done:]])
