"""Find the word that a mistyped one was meant to be."""

from collections.abc import Iterable


class Misspelling(ValueError):
    def __init__(self, problem: str, word: str, guess: str) -> None:
        super().__init__(f"{problem}; did you mean {guess}?")
        self.word, self.guess = word, guess


def distance(a: str, b: str) -> int:
    """How many letters are wrong, missing or out of place."""
    from difflib import SequenceMatcher

    return max(len(a), len(b)) - sum(block.size for block in SequenceMatcher(None, a, b).get_matching_blocks())


def closest(word: str, choices: Iterable[str], within: int) -> str | None:
    near = [(distance(word, each), each) for each in choices if abs(len(each) - len(word)) <= within]
    edits, best = min(near, default=(within + 1, ""))
    return best if edits <= within else None
