"""Keep of a translation unit only the declarations that some roots reach."""

from collections import defaultdict
from collections.abc import Iterable

from warplens.source.slicing.declarations import Declaration, Species
from warplens.source.slicing.entities import Entity, Scope, Symbol
from warplens.source.slicing.index import Index

# What the language or nvcc uses with no word of it in the source.
_IMPLIED = b"threadIdx blockIdx blockDim gridDim warpSize size_t cudaError_t std::initializer_list"
_IMPLIED_WORDS = {b"begin", b"end", b"get", b"type", b"value"}


def reached(index: Index, roots: Iterable[Entity]) -> set[Entity]:
    """Kept are a name's first declaration, each other whose signature's classes are, and each member that is named.

    Names are matched with no regard to the scopes in a function, so a variable `size` names `at::size(const Tensor&)`.
    A function that isn't a device's therefore waits for its classes even if it comes first, and a stand-in declares it.
    """
    kept: set[Entity] = set()
    named: set[Symbol] = set()
    words, calls, tried = set(_IMPLIED_WORDS), {b"operator"}, set[Symbol]()
    homes: set[Scope] = {()}
    """Where an argument's type may lead the search for a function."""
    scopes: set[Scope] = set()
    blocked: dict[Symbol | bytes, list[Entity]] = defaultdict(list)
    waiting = list(roots)
    firsts: list[Entity] = []

    def offer(entities: Iterable[Entity]) -> None:
        for each in entities:
            if each.needed_word and each.needed_word not in words:
                blocked[each.needed_word].append(each)
            elif lacking := next((symbol for symbol in (*each.conditions, *each.burdens) if symbol not in named), None):
                blocked[lacking].append(each)
            else:
                waiting.append(each)

    def name(symbols: set[Symbol], are_kernels_meant: bool = False) -> None:
        for symbol in symbols - named:
            if (declared := index.declared(symbol)) and (are_kernels_meant or not declared[0].is_kernel):
                named.add(symbol)
                (firsts if (may_wait := declared[0].may_be_stood_in_for) else waiting).append(declared[0])
                offer([*declared[not may_wait :], *blocked.pop(symbol, ())])
                if declared[0].declaration.form is Species.CLASS:
                    homes.add(symbol[0])

    name(index.mentions(_IMPLIED, ()).symbols)
    for root in list(waiting):
        name(root.mentions.symbols, are_kernels_meant=True)
    while waiting:
        while waiting:
            if (entity := waiting.pop()) not in kept:
                kept.add(entity)
                mentions = entity.mentions
                name(mentions.symbols)
                calls |= mentions.calls
                scopes |= mentions.scopes
                new = mentions.words - words
                words |= new
                offer([each for word in new for each in blocked.pop(word, ())])
                offer(each for each in entity.parts if isinstance(each, Entity))
        unseen = {(home, call) for home in homes for call in calls} | {(scope, b"operator") for scope in scopes}
        for symbol in unseen - tried:
            tried.add(symbol)
            functions = (
                each
                for each in index.declared(symbol)
                if each.declaration.form is Species.FUNCTION and not each.is_kernel
            )
            offer(each for each in functions if each.is_on_device or (not each.is_host_function and each.conditions))
    return kept | {each.stand_in for each in firsts if each not in kept}


def written(kept: set[Entity]) -> bytes:
    """In their order, their namespaces and their lines."""
    parts: list[bytes] = []
    blocks: tuple[Declaration, ...] = ()
    for entity in sorted((each for each in kept if not each.is_member), key=lambda each: each.position):
        shared = sum(ours is theirs for ours, theirs in zip(blocks, entity.blocks, strict=False))
        parts.append(b"}" * (len(blocks) - shared))
        parts += (entity.index.text[each.start : each.end] for each in entity.blocks[shared:])
        parts += entity.lines(kept)
        blocks = entity.blocks
    return b"\n".join([*parts, b"}" * len(blocks), b""])
