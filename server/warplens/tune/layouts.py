"""Ask the compiler for the members of a struct, with their types and offsets.

C++ can't list them, so we offer every word of the struct's text that might name one, and templates keep those that do.
The answer is a type, which comes back spelled in a variable's mangled name.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import prod
from pathlib import Path

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.project.files import read_source
from warplens.project.stamps import version
from warplens.source.selectors import split_commas
from warplens.source.text import Unreadable
from warplens.source.tuning.types import Element, Type, read_type
from warplens.structs import replace

MOST_WORDS = 2000

_TEMPLATES = """\
#pragma nv_diag_suppress 1427
template <class...> struct wl_answer; template <long long...> struct wl_numbers;
template <class wl_t, int wl_hops> struct wl_item { using wl_type = wl_t; static const int wl_cost = wl_hops; };
template <class wl_t> wl_item<wl_t, 1> wl_peel(wl_t*, int); template <class wl_t> wl_item<wl_t, 0> wl_peel(wl_t&, ...);
template <class wl_t> using wl_bare = typename ::std::remove_cv<typename ::std::remove_all_extents<wl_t>::type>::type;
template <class wl_t, int wl_left, class = void> struct wl_layout { using wl_type = void; };
template <class wl_t, int wl_left, class wl_i = decltype(wl_peel(::std::declval<wl_bare<wl_t>&>(), 0))>
using wl_inner = typename wl_layout<wl_bare<typename wl_i::wl_type>, wl_left - wl_i::wl_cost>::wl_type;
template <int, class, class = void> struct wl_is_named { static const bool wl_so = false; };
template <int, class, class = void> struct wl_has_address { static const bool wl_so = false; };
template <class wl_m, class wl_s> auto wl_data(wl_m wl_s::*, wl_m (*)[1] = nullptr) -> void;
template <class wl_m> auto wl_lvalue(wl_item<wl_m&, 0>) -> void;
template <int wl_n, class wl_s, int wl_left, class = void> struct wl_member { using wl_type = typename
  ::std::conditional<wl_is_named<wl_n, wl_s>::wl_so && !wl_has_address<wl_n, wl_s>::wl_so, bool, void>::type; };
template <int, class> struct wl_parameter { using wl_type = int; };
template <class wl_a, class... wl_r> struct wl_parameter<0, void(wl_a, wl_r...)> { using wl_type = wl_a; };
template <int wl_n, class wl_a, class... wl_r> struct wl_parameter<wl_n, void(wl_a, wl_r...)>
  : wl_parameter<wl_n - 1, void(wl_r...)> {};
template <class wl_t, int wl_left> struct wl_layout<wl_t, wl_left, typename ::std::enable_if<__is_enum(wl_t)>::type> {
  using wl_type = wl_numbers<sizeof(wl_t)>; };
"""
_WORD = """\
template <class wl_s> struct wl_is_named<{n}, wl_s,
  decltype(wl_lvalue(wl_item<decltype((::std::declval<wl_s&>().{word})), 0>()))> {{ static const bool wl_so = true; }};
template <class wl_s> struct wl_has_address<{n}, wl_s, decltype(void(&wl_s::{word}))> {{
  static const bool wl_so = true; }};
template <class wl_s, int wl_left> struct wl_member<{n}, wl_s, wl_left, decltype(wl_data(&wl_s::{word}))> {{
  using wl_m = decltype(wl_s::{word}); using wl_type = wl_answer<wl_m,
  wl_numbers<__builtin_offsetof(wl_s, {word}), sizeof(wl_m)>, wl_inner<wl_m, wl_left>>; }};
"""
_STRUCT = """\
template <class wl_s, int wl_left> struct wl_layout<wl_s, wl_left,
  typename ::std::enable_if<(wl_left >= 0) && (__is_class(wl_s) || __is_union(wl_s)) && (sizeof(wl_s) != 0)>::type> {{
  using wl_type = wl_answer<wl_s, wl_numbers<sizeof(wl_s), alignof(wl_s), __is_empty(wl_s),
  __is_standard_layout(wl_s) || __is_aggregate(wl_s)>{members}>; }};
"""
_KEYWORDS = frozenset(
    """alignas alignof and asm auto bool break case catch char char8_t char16_t char32_t class concept const consteval
    constexpr constinit continue decltype default delete do double else enum explicit extern false float for friend goto
    if inline int long mutable namespace new noexcept not nullptr operator or private protected public register requires
    return short signed sizeof static struct switch template this throw true try typedef typename union unsigned using
    virtual void volatile wchar_t while xor""".split()  # noqa: SIM905
)
_NOT_CODE = lazy_pattern(r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'""", re.DOTALL)
_DECLARED = lazy_pattern(r"\b(?!__)([A-Za-z_]\w*+)(?=\s*(?:[;,\[{)]|=(?!=)|:(?!:)|__attribute__|alignas|[A-Z_]{3}|\Z))")


class Member(Struct, frozen=True):
    name: str
    """An item of an array of pointers or structs is a member of its own: `inputs[1]`."""
    type: Type
    offset: int
    size: int
    layout: "Layout | None"

    def overlaps(self, other: "Member") -> bool:
        return self.offset < other.offset + other.size and other.offset < self.offset + self.size


class Layout(Struct, frozen=True):
    name: str
    size: int
    members: tuple[Member, ...]
    """By offset, less those that hold nothing."""
    is_whole: bool
    """If not, it may have members that can't be named: private ones, or bit-fields."""

    @property
    def is_empty(self) -> bool:
        return self.is_whole and not self.members

    def nested(self) -> Iterator["Layout"]:
        """Itself too."""
        yield self
        for each in dict.fromkeys(member.layout for member in self.members):
            yield from each.nested() if each else ()


def layout_templates(words: Sequence[str]) -> str:
    """After these, `wl_inner<T, hops>` is the answer for a type, its items, or what it points to."""
    asked = (f"#ifndef {word}\n{_WORD.format(n=n, word=word)}#endif\n" for n, word in enumerate(words))
    members = "".join(f", typename wl_member<{n}, wl_s, wl_left>::wl_type" for n in range(len(words)))
    return _TEMPLATES + "".join(asked) + _STRUCT.format(members=members)


def read_answer(kind: Type, answer: str, words: Sequence[str]) -> tuple[Type, Layout | None]:
    """An enum gets an element, and a struct its layout."""
    parts = _arguments(answer)
    if kind.element or kind.is_tensor_map or not parts:
        return kind, None
    if len(parts) == 1:
        return replace(kind, element=Element(f"i{8 * _numbers(answer)[0]}")), None
    name, numbers, *found = parts
    size, alignment, is_empty, is_public = _numbers(numbers)
    named = [each for word, text in zip(words, found, strict=True) for each in _members(word, text, words)]
    end, widest_gap = int(is_empty), 0
    for each in (named := sorted(named, key=lambda each: each.offset)):
        widest_gap, end = max(widest_gap, each.offset - end), max(end, each.offset + each.size)
    is_whole = "bool" not in found and max(widest_gap, size - end) < (alignment if is_public else 1)
    members = (each for each in named if each.type.is_pointer or not (each.layout and each.layout.is_empty))
    return kind, Layout(name, size, tuple(members), is_whole)


def _arguments(answer: str) -> list[str]:
    return split_commas(answer.partition("<")[2].rpartition(">")[0]) if "<" in answer else []


def _numbers(answer: str) -> list[int]:
    return [int(each.rstrip("l")) for each in _arguments(answer)]


def _members(word: str, answer: str, words: Sequence[str]) -> Iterator[Member]:
    if not (parts := _arguments(answer)):
        return
    (offset, size), (text, bracket, extents) = _numbers(parts[1]), parts[0].partition(" [")
    kind, layout = read_answer(read_type(text), parts[2], words)
    if not bracket or text.endswith(")") or ">" in extents:
        kind, layout = read_answer(read_type(parts[0]), parts[2], words)
        yield Member(word, kind, offset, size, layout)
    elif kind.element and not kind.is_pointer:
        yield Member(word, replace(kind, text=parts[0], is_array=True), offset, size, None)
    elif (count := prod(lengths := [int(each) for each in re.findall("[0-9]+", extents)])) <= MOST_WORDS:
        for n in range(count):
            index = "".join(f"[{n // prod(lengths[axis + 1 :]) % length}]" for axis, length in enumerate(lengths))
            yield Member(word + index, kind, offset + n * (size // count), size // count, layout)


def possible_members(structs: Iterable[str], text: str, headers: Iterable[str]) -> set[str]:
    """The words that may name members of these structs: those of each namesake, its bases, and the macros in them."""
    texts = [text, *(_text(path, version(path)) for path in headers)]
    waiting = [re.sub(r"<.*>", "", name).rpartition("::")[2] for name in structs]
    words, seen = set[str](), set[str]()
    while waiting and len(words) < MOST_WORDS:
        if (name := waiting.pop()) not in seen and name.isidentifier():
            seen.add(name)
            for head, body in (found for each in texts if name in each for found in _definitions(name, each)):
                words.update(_DECLARED.findall(body))
                waiting += {*re.findall(r"\w+", head), *re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", body)} - _KEYWORDS
    return words - _KEYWORDS


@lru_cache(maxsize=4096)
def _text(path: str, version: object) -> str:
    try:
        return read_source(Path(path))
    except Unreadable:
        return ""


@lru_cache(maxsize=4096)
def _definitions(name: str, text: str) -> list[tuple[str, str]]:
    """For each struct, alias or macro of this name, the text that names its bases, and the text of its members."""
    code = _NOT_CODE.sub(" ", text) if re.search(rf"\b{name}\b", text) else ""
    found = [("", each) for each in re.findall(rf"#\s*define\s+{name}\b((?:\\\n|.)*)", code)]
    found += ((each, "") for each in re.findall(rf"\busing\s+{name}\s*=([^;<]*)", code))
    opened: list[int] = []
    for brace in re.finditer("[{}]", code):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            start = opened.pop()
            head = re.split("[;{}]", code[max(0, start - 500) : start])[-1]
            named = re.search(rf"\b(?:struct|class|union)\b[^:<]*\b{name}\b([^()]*)\Z", head) if name in head else None
            if named or (
                "typedef" in head and re.match(rf"[^;{{}}]*\b{name}\b", code[brace.end() : brace.end() + 200])
            ):
                found.append((re.sub(r"<.*?>", "", named[1]) if named else "", code[start + 1 : brace.start()]))
    return found
