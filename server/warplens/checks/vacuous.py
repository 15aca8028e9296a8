"""Find the checks that can never fail."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from warplens.checks.patterns import compile_pattern
from warplens.code.function import Function
from warplens.code.instructions import Opcode, opcode_of
from warplens.code.opcodes import PTX_MODIFIERS, PTX_OPCODES, PTX_TYPES, SASS_OPCODES
from warplens.code.targets import Target
from warplens.lazy import lazy_pattern
from warplens.model import Fix
from warplens.source.directives import Directive, Mistake
from warplens.source.spelling import closest
from warplens.source.table import PATTERN_KINDS, Kind

_PLAIN = lazy_pattern(r"(?:\\b|\^\\s[*+])?((?:\w|\\?\.)++)(?:\\b|(?:\\s| )[^|]*)?")
_REMARK = lazy_pattern(r"(?<=\S)\s+(?://(?! *(?:begin|end|callseq|demoted))|/\*|#|--\s)")
_ADDRESS = r"%SPL?|%[a-z]+(?:[0-9]+|\\d\+)|U?R[0-9]+(?:\.64|\.X[0-9]+)?|0x[0-9a-f]+|\w+_param_[0-9]+"
_SPECIAL = lazy_pattern(rf"(?<!\\)(?:\[(?:{_ADDRESS})(?:\+[\w-]+)?\]|\$(?=[A-Za-z_]))")
_SYMBOL = lazy_pattern(r"(?<![\w.:%$])[A-Za-z_$][\w$]*")
_ANOTHER_INSTRUCTION = lazy_pattern(r"v[248]|64|128|256|global|shared|local|const|param")
_GROUP = lazy_pattern(r"(?<!\\)\((?:\?:)?((?:[\w.|]|\\\.)+)\)(?![?*+{])")
_MOST_ALTERNATIVES = 64
_CUDA_WORD = lazy_pattern(r"double|float|atomic[A-Z]\w*|__(?:sync|shfl|ballot|ldg|threadfence|shared)\w*")
_DOTTED = r"[A-Za-z]\w*(?:\\?\.\w+)+"
_PTX_WORDS = PTX_OPCODES | PTX_MODIFIERS | PTX_TYPES
_SASS_MODIFIERS = "RCP RSQ SQRT EX2 LG2 SIN COS TANH CONSTANT STRONG SYNC WIDE HI FTZ"


def never_fails(check: Directive, code: Callable[[], str]) -> Mistake | None:
    """`code` gives the words of the file's code, which can turn up in its PTX as symbols."""
    if check.kind not in PATTERN_KINDS:
        return None
    if check.count.most is None:
        if check.count.least == 0:
            return Mistake(f"{check.name} can never fail, since any count is at least 0")
        if check.kind is Kind.MATCH and _matches_anything(check.argument):
            return Mistake(f"this {check.name} can never fail: '{check.argument}' matches the empty text")
    if check.count.most != 0:
        return None
    if re.search(r"\{\{.*\}\}", check.argument):
        return Mistake(
            f"this {check.name} can never fail: the whole pattern is a regular expression, so drop the {{{{ }}}}"
        )
    if remark := _REMARK.search(check.argument):
        removal = Fix("Remove the comment", check.argument_span, check.argument[: remark.start()])
        return Mistake(f"this {check.name} can never fail: the comment after the pattern is part of it", removal)
    if slip := _pasted(check):
        problem, corrected = slip
        fix = Fix(f"Change to {corrected}", check.argument_span, corrected) if corrected else None
        return Mistake(f"this {check.name} can never fail: {problem}", fix)
    choices = _alternatives(check.argument[:200])
    slips = [found for each in choices if (found := _misspelt(each, check, code))]
    if not slips:
        return None
    problem, word, meant = slips[0]
    corrected = re.sub(rf"(?:\b|(?<=\\b)){word}\b", lambda _: meant, check.argument) if meant else ""
    fix = Fix(f"Change to {corrected}", check.argument_span, corrected) if meant else None
    hint = f"; did you mean '{corrected}'?" if meant else ""
    what = (
        f"this {check.name} can never fail" if len(slips) == len(choices) else "a part of this pattern can never match"
    )
    return Mistake(f"{what}: {problem}{hint}", fix)


def _alternatives(pattern: str) -> list[str]:
    """`(ld|st).local|div` gives ld.local, st.local and div. A pattern with other brackets stays whole."""
    done, waiting = list[str](), [pattern]
    while waiting and len(done) + len(waiting) <= _MOST_ALTERNATIVES:
        text = waiting.pop()
        if group := _GROUP.search(text):
            waiting += (text[: group.start()] + each + text[group.end() :] for each in reversed(group[1].split("|")))
        else:
            done += [text] if re.search(r"[(\[]", text) else text.split("|")
    return [pattern] if waiting else list(dict.fromkeys(done))


def _misspelt(pattern: str, check: Directive, code: Callable[[], str]) -> tuple[str, str, str] | None:
    """What is wrong with which word, and the word that was meant."""
    if not (plain := _PLAIN.fullmatch(pattern)):
        return None
    if _CUDA_WORD.fullmatch(pattern):
        return f"'{pattern}' is a word of the source, which its code doesn't have", pattern, ""
    words = [word for word in _named(plain[1]).words if word]
    for place, word in enumerate(words):
        find = _sass_slip if check.spec.on_sass else _ptx_slip
        found = find(word, place == 0 and plain[1].startswith(word), words)
        if found and (len(words) > 1 or word not in code()):
            return found[0], word, found[1]
    return None


def _pasted(check: Directive) -> tuple[str, str] | None:
    """What is wrong with a pattern that was pasted from code or from prose, and the pattern that was meant."""
    text = check.argument
    if odd := next((each for each in text if not each.isascii()), None):
        return f"code is ASCII, and has no '{odd}'", ""
    inner = text[1:-1]
    if len(text) > 2 and text[0] == text[-1] and text[0] in "\"'`/" and inner != "nounroll" and "|" not in text:
        return f"the {'slashes' if text[0] == '/' else 'quotes'} are part of the pattern", inner
    if re.search(r"\\\\[.sbdw]", text):
        return "two backslashes ask for one in the code", re.sub(r"\\+", r"\\", text)
    if re.search(r"\w\\\|\\?\.?[A-Za-z]\w", text) and "%" not in text:
        return r"\| asks for a bar in the code", re.sub(r"\\([|()])", r"\1", text)
    if re.fullmatch(rf"{_DOTTED}(?:,? +{_DOTTED}|,{_DOTTED})+", text) and _are_opcodes(text):
        return "a line has one instruction, so put | between them", re.sub("[, ]+", "|", text)
    if _SPECIAL.search(text):
        escaped = _SPECIAL.sub(lambda found: re.sub(r"[\[\]$]|(?<!\\d)\+", r"\\\g<0>", found[0]), text)
        return "in a pattern, [ ] + and $ are not text unless a backslash stands before them", escaped
    if not check.spec.on_sass and re.fullmatch(r"\^[a-z][^|]*", text):
        return "lines of PTX begin with a tab", rf"^\s*{text[1:]}"
    if re.fullmatch(r"[A-Za-z](?:\w|\\?\.)*\w\$", text):
        return "an instruction goes on after its opcode", rf"{text[:-1]}\s"
    return None


def _are_opcodes(text: str) -> bool:
    return all(_named(each).op in PTX_OPCODES | SASS_OPCODES for each in re.split("[, ]+", text))


def modified_twin(check: Directive, function: Function, wanted: Collection[int]) -> str:
    """A warning for a CHECK-NOT that holds only since the instruction has more modifiers, or has them in another order.

    `wanted` are the lines that positive checks ask for. A width or a state space makes another instruction of it.
    """
    plain = _PLAIN.fullmatch(check.argument[:200]) if check.count.most == 0 and not check.selector.scope else None
    if not plain or len(words := _named(plain[1]).words) < 2 or plain[0].removeprefix("\\b") != plain[1]:
        return ""
    candidates = (each for each in function.instructions if each.op == words[0]) if words[0] in function.text else ()
    for each in candidates:
        if Counter(words) <= Counter(each.opcode.words) and each.line not in wanted:
            further = [word for word in each.opcode.words if word not in words]
            ordered = [word for word in each.opcode.words if word in words]
            # The order of types tells a conversion from its reverse.
            is_like = [w for w in ordered if w.lower() in PTX_TYPES] == [w for w in words if w.lower() in PTX_TYPES]
            if is_like and not any(map(_ANOTHER_INSTRUCTION.fullmatch, further)):
                loose = r"\S*\.".join(ordered)
                return f"'{check.argument}' is absent only because it is written '{each.opcode}'; use '{loose}'"
    return ""


def only_a_name(check: Directive, function: Function, lines: Sequence[int]) -> str:
    """A warning for a check that asks for an instruction, and owes its verdict to a part of a symbol."""
    first = re.match(r"\(?(?:\?:)?([a-z0-9]+)", check.argument)
    if not first or first[1] not in PTX_OPCODES or "_" in check.argument or check.spec.on_sass or not lines:
        return ""
    pattern, names = compile_pattern(check.argument), list[str]()
    for text in (function.lines[line] for line in lines):
        symbols = [each for each in _SYMBOL.finditer(text) if "_" in each[0]]
        inside = (
            next((each[0] for each in symbols if each.start() <= start and end <= each.end()), "")
            for start, end in pattern.spans(text)
        )
        found = list(inside)
        if not all(found or [""]) and check.kind is not Kind.COUNT:
            return ""
        names += filter(None, found)
    if not names:
        return ""
    problem = f"'{check.argument}' matches a part of the name '{names[0][:80]}', which is no instruction"
    return rf"{problem}; begin the pattern with \s and end it with a dot or a blank"


def untyped_twin(check: Directive, function: Function, target: Target) -> str:
    """A warning for a CHECK-NOT on a typed load or store that the kernel makes untyped, as newer targets do."""
    if check.count.most != 0 or check.spec.on_sass or target.cc < 100 or not _PLAIN.fullmatch(check.argument[:200]):
        return ""
    opcode = _named(check.argument)
    last = opcode.words[-1]
    if opcode.op not in ("ld", "st") or last not in opcode.types or last[0] not in "fsu":
        return ""
    stem, bits = check.argument.removesuffix(last), last[1:]
    twin = f"{stem}b{bits}"
    if not any(re.search(twin, each.opcode) for each in function.instructions):
        return ""
    return f"'{check.argument}' is absent only because this target writes it '{twin}'; use '{stem}[bfsu]{bits}'"


def _named(pattern: str) -> Opcode:
    return opcode_of(pattern.replace("\\.", "."))


def _matches_anything(pattern: str) -> bool:
    compiled = compile_pattern(pattern)
    return "(?" not in pattern and all(compiled.spans(text) for text in ("", "\0"))


def _ptx_slip(word: str, is_first: bool, words: list[str]) -> tuple[str, str] | None:
    if any(word in known for known in _PTX_WORDS):
        return None
    if word.isupper() and word.lower() in _PTX_WORDS:
        return "PTX is written in lower case", word.lower()
    if is_first and word in SASS_OPCODES:
        return f"{word} is SASS, which CHECK-SASS-NOT checks", ""
    # Short modifiers, and those with digits such as m16n8k16, are too many and too alike to be told from slips.
    if not word.isalpha() or not word.islower() or (len(word) < 4 and not is_first):
        return None
    meant = closest(word, PTX_OPCODES if is_first and len(word) < 5 else _PTX_WORDS, 1 if len(word) < 7 else 2)
    if meant or (is_first and not _PTX_WORDS.isdisjoint(words[1:])):
        return f"PTX has no '{word}'", meant or ""
    return None


def _sass_slip(word: str, is_first: bool, words: list[str]) -> tuple[str, str] | None:
    if not is_first or any(word in known for known in SASS_OPCODES) or word in _SASS_MODIFIERS:
        return None
    if word in PTX_OPCODES:
        return f"{word} is PTX, which CHECK-NOT checks", ""
    if word.upper() in SASS_OPCODES:
        return "SASS is written in capitals", word.upper()
    # New architectures bring new opcodes, so only the same letters in another order are taken for a slip.
    meant = next((known for known in sorted(SASS_OPCODES) if sorted(known) == sorted(word)), None)
    return (f"SASS has no '{word}'", meant) if meant else None
