"""Split a file after its last `#include`: the preamble is slow to compile and rarely changes."""

import re
from dataclasses import dataclass

from warplens.source.tokens import PreprocessorLine, lex

_INCLUDES = ("include", "include_next", "import")
# What would mean something else, or nothing, in a file that is included from the head.
_BOUND_TO_ITS_FILE = re.compile(
    r"(?:#|%:)[\s\\]*(?:/\*|include|import|pragma\s+(?:once|GCC\s+(?:system_header|dependency)))|(?i:has_include)"
)


@dataclass(frozen=True, slots=True)
class Preamble:
    text: str
    """Whole lines, ending outside any brace and comment."""
    open_conditionals: int
    """Such as an include guard. Each is in its first branch."""

    def body_of(self, text: str) -> str | None:
        """The rest of a text that begins with this head, if that can be compiled apart."""
        if text.startswith(self.text) and not _BOUND_TO_ITS_FILE.search(text, len(self.text)):
            return text[len(self.text) :]
        return None


def find_preamble(text: str) -> Preamble | None:
    head: Preamble | None = Preamble("", 0)
    in_first_branch: list[bool] = []
    braces, is_between_declarations, follows_include, is_renumbered = 0, True, False, False
    for token in lex(text).code:
        if not isinstance(token, PreprocessorLine):
            braces += (token.text == "{") - (token.text == "}")
            is_between_declarations, follows_include = token.text in (";", "}"), False
            continue
        name = token.name
        if name.startswith("if"):
            in_first_branch.append(True)
        elif name.startswith("el") and in_first_branch:
            in_first_branch[-1] = False
        elif name == "endif" and in_first_branch:
            in_first_branch.pop()
        is_renumbered |= name == "line" or name.isdigit()
        is_needed = name in _INCLUDES or _BOUND_TO_ITS_FILE.search(text, token.start, token.end) is not None
        if is_needed:
            head, follows_include = None, True
        is_better = is_needed or head is None or len(in_first_branch) < head.open_conditionals
        is_clear = not braces and is_between_declarations and all(in_first_branch) and not is_renumbered
        if follows_include and is_better and is_clear and token.end < len(text):
            head = Preamble(text[: token.end + 1], len(in_first_branch))
    return head if head and head.body_of(text) is not None else None
