"""Template arguments for a new INSTANCE line: those that the project uses, or else placeholders."""

import re
from collections.abc import Iterator, Sequence

from warplens.analysis.result import Analysis, Result
from warplens.code.names import Name
from warplens.lazy import lazy_pattern
from warplens.source.attach import Kernel
from warplens.source.launches import LaunchSite, launches_of
from warplens.source.parameters import parameters_in
from warplens.source.selectors import split_commas
from warplens.source.table import Kind

_MOST_OFFERS = 4
_MOST_GUESSED_NUMBERS = 2
"""More than so many depend on each other, as a tile's sizes do, and no guess would compile."""
_NUMBER_TYPE = lazy_pattern(r"const|unsigned|signed|long|short|char|auto|std|u?int\w*|\w*size_t")


def instance_offers(analysis: Analysis, kernel: Kernel, results: Sequence[Result]) -> list[tuple[str, str]]:
    """Each list of arguments, with a remark to stand above it if they are placeholders."""
    if not kernel.item.is_template or kernel.of_kind(Kind.INSTANCE):
        return []
    if built := [each for each in results if each.built]:
        used = [each.built.name.arguments for each in built if each.built and each.variant.main]
    else:
        documents = filter(None, (analysis.document, *(analysis.search.documents if analysis.search else ())))
        sites = (site for document in documents for site in launches_of(document, kernel.item.name))
        used = [] if parameters_in(kernel.directives) else list(filter(None, map(_launched, sites)))
    offers = [(each, "") for each in dict.fromkeys(used)][:_MOST_OFFERS]
    return offers or ([] if built else [_placeholders(kernel)])


def _launched(site: LaunchSite) -> str:
    """A launch's arguments, unless one has a name that only the launching function knows."""
    constants, body = site.constants(), site.body
    template = body.item.signature.template if body.item.signature else ""
    own = {words[-1] for words, _ in _declared(template)}
    own |= set(re.findall(r"\busing\s+(\w+)\s*=", body.document.text[body.start : body.end]))
    arguments = []
    for text in site.template_arguments:
        value, words = constants.value(text), re.findall(r"\w+", text)
        if value is None and any(word in own or constants.definition(word) for word in words):
            return ""
        arguments.append(text if value is None or text in ("true", "false") else str(value))
    return f"<{', '.join(arguments)}>" if arguments else ""


def _declared(template: str) -> Iterator[tuple[list[str], bool]]:
    """The words of each parameter, and whether it has a default."""
    for parameter in split_commas(Name.parse(template).arguments[1:-1]):
        yield re.findall(r"\w+", parameter.partition("=")[0]) or [""], "=" in parameter


def _placeholders(kernel: Kernel) -> tuple[str, str]:
    assert kernel.item.signature
    tuned = {each.name for each in parameters_in(kernel.directives)}
    guesses: list[tuple[str, str]] = []
    for words, has_default in _declared(kernel.item.signature.template):
        if words[-1] in tuned:
            guesses.append((words[-1], words[-1]))
        elif has_default:
            break
        else:
            guess = "true" if words[0] == "bool" else "4" if _NUMBER_TYPE.fullmatch(words[0]) else "float"
            guesses.append((words[-1], guess))
    is_open = sum(guess == "4" for _, guess in guesses) > _MOST_GUESSED_NUMBERS
    arguments = ", ".join(name if is_open and guess == "4" else guess for name, guess in guesses)
    names = ", ".join(name for name, _ in guesses if name not in tuned)
    return f"<{arguments}>", names and f"TODO: replace the placeholders for {names} with what you launch it with"
