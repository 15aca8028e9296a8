"""Write the text that the compiler gets: the file, with its INSTANCE and KERNEL lines made into code.

Each request becomes a tag, a device variable that holds the kernel's address. The PTX then says which entry the
request means, with typedefs and default arguments resolved by the compiler.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from warplens.code.names import Name
from warplens.code.ptx import TAG_PREFIX
from warplens.source.attach import Kernel, attach
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.items import Item, Role
from warplens.source.outline import ItemKind
from warplens.source.parameters import parameters_in
from warplens.source.selectors import is_argument_list
from warplens.source.table import Kind

_WORD = re.compile(r"\w+")


@dataclass(frozen=True, slots=True)
class Tag:
    symbol: str
    directive: Directive
    item: Item
    arguments: str
    """`<float, 4>`, with TUNE parameters put in; "" for a KERNEL line."""


@dataclass(frozen=True, slots=True)
class Instantiated:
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
        named = {word for each in kernel.of_kind(Kind.INSTANCE) for word in _WORD.findall(each.argument)}
        for name in chosen.keys() - named:
            macros.setdefault(name, chosen[name])
        new = [tag for tag in _tags(kernel, chosen, prefix) if tag.directive.line not in without]
        if new:
            end = kernel.item.end
            code = "".join(_code(tag, templates[kernel.item.name] > 1) for tag in new)
            insertions.append((end, end, f"{code}\n#line {kernel.item.last_line}\n"))
            tags += new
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


def _role(item: Item) -> Role:
    """A macro from a header can make any template a kernel, which only the compile will tell."""
    return Role.KERNEL if item.shape is ItemKind.FUNCTION and item.is_template else item.guess


def _tags(kernel: Kernel, values: Mapping[str, str], prefix: str) -> list[Tag]:
    item = kernel.item
    requests = [
        (each, _WORD.sub(lambda word: values.get(word[0], word[0]), each.argument))
        for each in kernel.of_kind(Kind.INSTANCE)
        if not each.mistake and is_argument_list(each.argument) and takes_instances(item)
    ]
    if item.shape is None and not requests:
        requests = [(each, "") for each in kernel.of_kind(Kind.KERNEL)]
    if not item.complete or any(each.mistake for each in kernel.of_kind(Kind.KERNEL)):
        return []
    return [Tag(f"{prefix}{directive.line}", directive, item, arguments) for directive, arguments in requests]


def takes_instances(item: Item) -> bool:
    return item.is_template or item.name.endswith(")") or (item.shape is None and not Name.parse(item.name).arguments)


def _code(tag: Tag, is_overloaded: bool) -> str:
    item, signature = tag.item, tag.item.signature
    name = signature.name if signature else item.name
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
