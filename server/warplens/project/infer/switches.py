"""Tell by its name a build's option that turns CUDA on."""

from warplens.lazy import lazy_pattern

_ASKS_FOR_CUDA = lazy_pattern(
    r"(?:[^_]+_)*?(?:(?:USE|WITH|ENABLE|BUILD)_)?(?:CUDA|GPU)(?:_(?:ENABLED?|SUPPORT|BACKEND))?"
)
_NEGATED = lazy_pattern(r"(?:^|_)(?:NO|DISABLE|WITHOUT|SKIP|SYSTEM|ONLY|STATIC|DEBUG|CLANG)(?:_|$)|^CMAKE_")


def is_on(value: str) -> bool:
    return value.upper() in ("ON", "1", "TRUE", "YES")


def only_adds(name: str) -> bool:
    """Whether an option that is on leaves nothing out, and builds in the usual way."""
    return not _NEGATED.search(name.upper())


def turns_cuda_on(name: str) -> bool:
    return only_adds(name) and _ASKS_FOR_CUDA.fullmatch(name.upper()) is not None
