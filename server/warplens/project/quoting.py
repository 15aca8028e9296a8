"""How nvcc splits and unquotes what it is given, which is not how a shell does."""

import re
import shlex

from warplens.lazy import lazy_pattern

_WORD = lazy_pattern(r'(?:\\.|"(?:\\.|[^"\\])*"|[^\s"])+|"', re.DOTALL | re.ASCII)
_ITEM = lazy_pattern(r'(?:\\.|"(?:\\.|[^"\\])*"|[^,])+', re.DOTALL)
_PATH = lazy_pattern(r'(?:"[^"]*"|[^,])+')


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


def variable_words(text: str) -> list[str]:
    """Of NVCC_APPEND_FLAGS and its like, where quotes hold a word together and stay in it. Raises ValueError."""
    words = _WORD.findall(text)
    if '"' in words:
        raise ValueError('it has a stray "')
    return words


def options_file_words(text: str) -> list[str]:
    """A single quote is a letter, and a double one survives only behind two levels of escapes. Raises ValueError."""
    return [re.sub(r'(\\.)|"', r"\1", _unescaped(word)) for word in variable_words(text)]


def macro_items(value: str) -> list[str]:
    """Of -D and -U. Each then passes through a shell's double quotes."""
    return [re.sub(r"\\([\\$`])", r"\1", _unescaped(item)) for item in _ITEM.findall(value)]


def path_items(value: str) -> list[str]:
    return [item.replace('"', "") for item in _PATH.findall(value)]


def handed_on(value: str) -> list[str]:
    """The words that the program behind -Xcompiler or -Xptxas gets. Raises ValueError."""
    return shlex.split(" ".join(map(_unescaped, _ITEM.findall(value))))
