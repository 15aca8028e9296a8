"""Find the word that a mistyped one was meant to be."""

from collections.abc import Iterable


def distance(a: str, b: str) -> int:
    """Edits between two words; swapping neighbours is one edit."""
    before: list[int] = []
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        new = [i]
        for j, y in enumerate(b, 1):
            cost = min(row[j] + 1, new[-1] + 1, row[j - 1] + (x != y))
            if i > 1 and j > 1 and x == b[j - 2] and a[i - 2] == y:
                cost = min(cost, before[j - 2] + 1)
            new.append(cost)
        before, row = row, new
    return row[-1]


def closest(word: str, choices: Iterable[str], within: int) -> str | None:
    near = [(distance(word, each), each) for each in choices if abs(len(each) - len(word)) <= within]
    edits, best = min(near, default=(within + 1, ""))
    return best if edits <= within else None
