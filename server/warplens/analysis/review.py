"""All that is wrong or doubtful about a kernel's directives, whatever their verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from warplens.analysis.binding import Binding
from warplens.analysis.making import Made
from warplens.analysis.places import Places
from warplens.checks.mistakes import mistakes
from warplens.checks.vacuous import never_fails
from warplens.code.function import Function
from warplens.code.targets import Target
from warplens.model import Diagnostic, Note
from warplens.source.attach import Kernel, mistake_error
from warplens.source.directives import Directive, Mistake
from warplens.source.instances import Tag
from warplens.source.items import Item
from warplens.source.parameters import parameters_in
from warplens.source.text import readable
from warplens.source.tokens import Token


class Review:
    def __init__(
        self,
        places: Places,
        binding: Binding,
        made: Mapping[Target, Made],
        tags: Sequence[Tag],
        declared: Sequence[Target],
    ) -> None:
        self._places, self._document = places, places.document
        self._binding, self._made, self._declared = binding, made, declared
        self._tags: dict[Item, list[Tag]] = {}
        for tag in tags:
            self._tags.setdefault(tag.item, []).append(tag)

    def tags(self, kernel: Kernel) -> list[Tag]:
        return self._tags.get(kernel.item, [])

    def spellings(self, kernel: Kernel, function: Function, target: Target) -> tuple[str, ...]:
        """An instance's template arguments, as its INSTANCE lines write them."""
        compiled = self._made[target].compiled
        tags = [
            tag for tag in self.tags(kernel) if compiled and compiled.module.tags.get(tag.symbol) == function.symbol
        ]
        written = (
            text[text.find("<") :] for tag in tags for text in (tag.directive.argument, tag.arguments) if "<" in text
        )
        return tuple(dict.fromkeys(written))

    def errors(self, kernel: Kernel) -> dict[Directive, Diagnostic]:
        """These fail the kernel on every target."""
        found = dict(mistakes(kernel, self._document, self._declared))
        instances = [
            (function.name.arguments, *self.spellings(kernel, function, target))
            for target in self._made
            for function in self._binding.entries(kernel.item, target)
        ]
        lines = [tag.directive.line for tag in self.tags(kernel)]
        is_complete = all(made.has_ptx and made.bad_requests.keys().isdisjoint(lines) for made in self._made.values())
        # A tuned kernel has other instances than the one that is compiled now.
        for check in kernel.checks if instances and is_complete and not parameters_in(kernel.directives) else ():
            if check not in found and not any(map(check.selector.fits_instance, instances)):
                known = ", ".join(list(dict.fromkeys(filter(None, (each[-1] for each in instances))))[:8])
                hint = f"its instances are {known}" if known else "it is not a template"
                found[check] = Mistake(f"this selector fits no instance of '{kernel.item.name}'; {hint}")
        return {directive: mistake_error(self._document, directive, mistake) for directive, mistake in found.items()}

    def bad_requests(self, kernel: Kernel, target: Target) -> Iterator[tuple[Tag, Diagnostic]]:
        """The INSTANCE and KERNEL lines that gave no instance of this kernel on this target."""
        made, item = self._made[target], kernel.item
        if not made.compiled or not made.has_ptx:
            return
        symbols = {function.symbol for function in self._binding.entries(item, target)}
        for tag in self.tags(kernel):
            span, name = tag.directive.argument_span, f"{item.name}{tag.arguments}"
            if message := made.bad_requests.get(tag.directive.line):
                error = self._document.error(
                    span, "bad-instance", f"'{name}' doesn't compile: {readable(message.text)}"
                )
                notes = [
                    Note(*self._places.of_message(each), readable(each.text)) for each in (message, *message.notes[:8])
                ]
                yield tag, replace(error, notes=tuple(note for note in notes if note.span != span))
            elif made.compiled.module.tags.get(tag.symbol) not in symbols and not self._binding.is_left_out(
                item, target
            ):
                problem = (
                    "is not a kernel" if item.shape is None else "is not made from this definition, but from another"
                )
                yield tag, self._document.error(span, "bad-instance", f"'{name}' {problem}")

    def warnings(self, checks: Sequence[Directive]) -> Iterator[Diagnostic]:
        for check in checks:
            if found := never_fails(check, lambda: self._words):
                yield self._document.warning(check.span, "never-fails", found.message, *filter(None, [found.fix]))

    @cached_property
    def _words(self) -> str:
        return " ".join({token.text for token in self._document.lexed.code if isinstance(token, Token)})
