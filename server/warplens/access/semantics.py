"""What each integer and predicate instruction of SASS computes. Any other form raises UnknownForm."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from warplens.access import alu
from warplens.access.alu import WORD, Value, select, signed, unsigned
from warplens.access.operands import (
    DISCARDED,
    Operand,
    UnknownForm,
    constant,
    constant_place,
    immediate,
    is_predicate,
    pair_of,
    results_of,
    source_of,
)

Operands = Sequence[str]
Modifiers = frozenset[str]


class Operation(NamedTuple):
    results: tuple[str, ...]
    sources: tuple[Operand, ...] = ()
    compute: Callable[..., Sequence[Value]] | None = None
    """Gives a value for each result. None leaves them unknown."""
    spans_warp: bool = False
    """It takes the active lanes before its sources."""


Decoder = Callable[[Modifiers, Operands], Operation]
_DECODERS: dict[str, tuple[Decoder, Modifiers]] = {}


def operation_of(op: str, modifiers: Sequence[str], operands: Operands) -> Operation:
    decode, known = _DECODERS.get(op) or _DECODERS.get(op.removeprefix("U")) or (None, frozenset())
    if not decode or not known.issuperset(modifiers):
        raise UnknownForm
    try:
        return decode(frozenset(modifiers), operands)
    except ValueError:  # Another count of operands.
        raise UnknownForm from None


def _decodes(ops: str, modifiers: str = "") -> Callable[[Decoder], Decoder]:
    def register(decode: Decoder) -> Decoder:
        _DECODERS.update(dict.fromkeys(ops.split(), (decode, frozenset(modifiers.split()))))
        return decode

    return register


def _sources(*operands: str) -> tuple[Operand, ...]:
    return tuple(map(source_of, operands))


def _wide(*operands: str) -> tuple[Operand, ...]:
    return tuple(word for each in operands for word in pair_of(each))


def _word(result: str, operands: Operands, compute: Callable[..., Value]) -> Operation:
    return Operation(results_of(result), _sources(*operands), lambda *values: (compute(*values) & WORD,))


def leading_predicates(operands: Operands) -> tuple[tuple[str, ...], Operands]:
    """The slots of the predicates that come first, and the operands after them."""
    count = next((index for index, each in enumerate(operands) if not is_predicate(each)), 0)
    return tuple(slot for each in operands[:count] if (slot := results_of(each)[0]) != DISCARDED), operands[count:]


def _sign_of(modifiers: Modifiers) -> Callable[[Value], Value]:
    return signed if modifiers.isdisjoint(("U32", "U64")) else unsigned


def _one_of(modifiers: Modifiers, names: Sequence[str]) -> str:
    (name,) = modifiers.intersection(names)
    return name


def _copy(*words: Value) -> Sequence[Value]:
    return words


@_decodes("MOV S2R S2UR", "64 32")
def _move(modifiers: Modifiers, operands: Operands) -> Operation:
    result, given = operands
    is_wide = "64" in modifiers
    return Operation(results_of(result, 1 + is_wide), _wide(given) if is_wide else _sources(given), _copy)


@_decodes("CS2R CS2UR", "32")
def _special(modifiers: Modifiers, operands: Operands) -> Operation:
    return _move(frozenset(() if modifiers else ("64",)), operands)


@_decodes("LDC LDCU", "U8 S8 U16 S16 64 128")
def _load_constant(modifiers: Modifiers, operands: Operands) -> Operation:
    result, given = operands
    if not (place := constant_place(given)):
        raise UnknownForm
    (bank, offset), kind = place, min(modifiers, default="32")
    count = int(kind) // 32 if kind.isdigit() else 1
    words = tuple(Operand(constant(bank, (offset & ~3) + 4 * each)) for each in range(count))
    if kind.isdigit():
        return Operation(results_of(result, count), words, _copy)
    shift, width = 8 * (offset & 3), int(kind[1:])
    return Operation(results_of(result), words, lambda word: (alu.extend(word >> shift, width, kind[0] == "S"),))


@_decodes("HFMA2", "MMA")
def _half_constant(_: Modifiers, operands: Operands) -> Operation:
    """ptxas moves constants through the half-precision unit, as -0 * 0 + c."""
    result, a, b, high, low = operands
    if (a, b) != ("-RZ", "RZ"):
        raise UnknownForm
    (word,) = struct.unpack("I", struct.pack("ee", float(low), float(high)))
    return Operation(results_of(result), (Operand(immediate(word)),), _copy)


@_decodes("IADD3 IADD VIADD", "X 64")
def _add(modifiers: Modifiers, operands: Operands) -> Operation:
    carries, given = leading_predicates(operands[1:])
    if "64" in modifiers:
        if carries or "X" in modifiers:
            raise UnknownForm
        return Operation(
            results_of(operands[0], 2),
            _wide(*given),
            lambda *words: ((low := sum(words[::2])) & WORD, (sum(words[1::2]) + (low >> 32)) & WORD),
        )
    given = [each for each in given if each not in ("RZ", "URZ", "!PT", "!UPT")]

    def add(*terms: Value) -> Sequence[Value]:
        total = sum(terms)
        return total & WORD, *(total >> 32 > each for each in range(len(carries)))

    return Operation((*results_of(operands[0]), *carries), _sources(*given), add)


@_decodes("IMAD IMUL", "MOV SHL IADD U32 X WIDE HI")
def _multiply_add(modifiers: Modifiers, operands: Operands) -> Operation:
    carries, (a, b, *rest) = leading_predicates(operands[1:])
    c, carry = (*rest, *("RZ", "!PT")[len(rest) :])
    if modifiers.isdisjoint(("WIDE", "HI")):
        if carries:
            raise UnknownForm
        if "RZ" in (a, b) and "X" not in modifiers:
            return _word(operands[0], (c,), unsigned)
        return _word(operands[0], (a, b, c, carry), lambda a, b, c, carry: (a * b & WORD) + c + carry)
    factors, sign = _sources(a, b), _sign_of(modifiers)
    if any(each.change for each in factors) or c.startswith(("0x", "-0x")):
        raise UnknownForm
    results = results_of(operands[0], 2) if "WIDE" in modifiers else (DISCARDED, *results_of(operands[0]))
    return Operation(
        (*results, *carries),
        (*factors, *_wide(c), *_sources(carry)),
        lambda a, b, *addend: alu.multiply_add(sign(a), sign(b), *addend),
    )


@_decodes("LEA", "HI X SX32")
def _shift_add(modifiers: Modifiers, operands: Operands) -> Operation:
    carries, (a, b, *rest) = leading_predicates(operands[1:])
    carry = rest.pop() if "X" in modifiers else "!PT"
    high, count = rest if "HI" in modifiers and "SX32" not in modifiers else ("RZ", *rest)
    shift, (slot, change) = int(count, 16), source_of(a)

    def shift_add(a: Value, high: Value, b: Value, carry: Value) -> Sequence[Value]:
        upper = signed(a) >> 32 & WORD if "SX32" in modifiers else high
        term = (upper << shift | a >> 32 - shift if "HI" in modifiers else a << shift) & WORD
        total = (change(term) if change else term) + b + carry
        return total & WORD, total > WORD

    return Operation((*results_of(operands[0]), *carries), (Operand(slot), *_sources(high, b, carry)), shift_add)


@_decodes("SHF", "L R W U32 S32 U64 S64 HI")
def _funnel_shift(modifiers: Modifiers, operands: Operands) -> Operation:
    result, low, count, high = operands
    kind, half = _one_of(modifiers, ("U32", "S32", "U64", "S64")), int("HI" in modifiers)
    width = int(kind[1:])

    def shift(low: Value, count: Value, high: Value) -> Value:
        count = count & width - 1 if "W" in modifiers else alu.least(count, width)
        bounded = alu.least(count, 63)
        if "L" in modifiers:
            moved = alu.shift_left(low, high, bounded)[half]
        else:
            moved = alu.shift_right(low, high, bounded, kind[0] == "S")[half]
        return moved if "R" in modifiers and kind[0] == "S" else select(count == 64, 0, moved)

    return _word(result, (low, count, high), shift)


@_decodes("LOP3", "LUT PAND")
def _logic(modifiers: Modifiers, operands: Operands) -> Operation:
    flag, result, a, b, c, table, other = operands if is_predicate(operands[0]) else ("PT", *operands)
    rows, connect = int(table, 16), alu.CONNECTIVES["AND" if "PAND" in modifiers else "OR"]

    def logic(a: Value, b: Value, c: Value, other: Value) -> Sequence[Value]:
        word = alu.lookup(rows, a, b, c, WORD)
        return (word,) if flag.endswith("T") else (word, connect(word != 0, other))

    flags = () if flag.endswith("T") else results_of(flag)
    return Operation((*results_of(result), *flags), _sources(a, b, c, other), logic)


@_decodes("PLOP3", "LUT")
def _predicate_logic(_: Modifiers, operands: Operands) -> Operation:
    first, second, a, b, c, *tables = operands
    rows = [int(each, 16) for each in tables]
    return Operation(
        (*results_of(first), *results_of(second))[: len(rows)],
        _sources(a, b, c),
        lambda *given: [alu.lookup(each, given[0], given[1], given[2], True) for each in rows],
    )


def _set_predicates(
    modifiers: Modifiers, operands: Operands, sources: Sequence[Operand], test: Callable[..., Value]
) -> Operation:
    connect = alu.CONNECTIVES[_one_of(modifiers, tuple(alu.CONNECTIVES))]
    results = (*results_of(operands[0]), *results_of(operands[1]))

    def compare(other: Value, *values: Value) -> Sequence[Value]:
        holds = test(*values)
        return connect(holds, other), None if results[1] == DISCARDED else connect(holds ^ True, other)

    return Operation(results, (source_of(operands[4]), *sources), compare)


def _compare_wide(name: str, modifiers: Modifiers) -> Callable[..., Value]:
    test, sign = alu.COMPARISONS[name], _sign_of(modifiers)
    return lambda a, a_high, b, b_high: select(a_high == b_high, test(a, b), test(sign(a_high), sign(b_high)))


@_decodes("ISETP", "EQ NE LT LE GT GE AND OR XOR U32 S32 U64 S64 EX")
def _compare(modifiers: Modifiers, operands: Operands) -> Operation:
    _, _, a, b, _, *lower = operands
    name, sign = _one_of(modifiers, tuple(alu.COMPARISONS)), _sign_of(modifiers)
    test = alu.COMPARISONS[name]
    if not modifiers.isdisjoint(("U64", "S64")):
        return _set_predicates(modifiers, operands, _wide(a, b), _compare_wide(name, modifiers))
    if lower:
        return _set_predicates(
            modifiers, operands, _sources(a, b, *lower), lambda a, b, tie: select(a == b, tie, test(sign(a), sign(b)))
        )
    return _set_predicates(modifiers, operands, _sources(a, b), lambda a, b: test(sign(a), sign(b)))


@_decodes("FSETP", "EQ NE LT LE GT GE EQU NEU LTU LEU GTU GEU AND OR XOR FTZ")
def _compare_floats(modifiers: Modifiers, operands: Operands) -> Operation:
    """For a test of a parameter, such as `beta != 0`. No float that the interpreter knows is a NaN or tiny."""
    _, _, a, b, _ = operands
    sources = _sources(a, b)
    test = alu.COMPARISONS[_one_of(frozenset(each.removesuffix("U") for each in modifiers), tuple(alu.COMPARISONS))]
    if any(each.change for each in sources):
        raise UnknownForm
    return _set_predicates(modifiers, operands, sources, lambda a, b: alu.plain(test(alu.as_float(a), alu.as_float(b))))


@_decodes("SEL", "64")
def _select(modifiers: Modifiers, operands: Operands) -> Operation:
    result, a, b, condition = operands
    if "64" not in modifiers:
        return _word(result, (condition, a, b), select)
    return Operation(
        results_of(result, 2),
        (source_of(condition), *_wide(a, b)),
        lambda holds, a, a_high, b, b_high: (select(holds, a, b), select(holds, a_high, b_high)),
    )


@_decodes("IMNMX VIMNMX VIMNMX3", "U32 S32 U64 S64 RELU")
def _extreme(modifiers: Modifiers, operands: Operands) -> Operation:
    flags, (result, *given) = leading_predicates(operands)
    further, inputs = leading_predicates(given)
    values, wants_least = [each for each in inputs if not is_predicate(each)], next(filter(is_predicate, inputs), "")
    if flags or further or not wants_least:
        raise UnknownForm
    if modifiers.isdisjoint(("U64", "S64")):
        return _word(result, (wants_least, *values), partial(_extreme_of, modifiers))
    is_less = _compare_wide("LT", modifiers)

    def extreme(wants_least: Value, *words: Value) -> Sequence[Value]:
        first = is_less(*words) == wants_least
        return select(first, words[0], words[2]), select(first, words[1], words[3])

    return Operation(results_of(result, 2), (source_of(wants_least), *_wide(*values)), extreme)


def _extreme_of(modifiers: Modifiers, wants_least: Value, *words: Value) -> Value:
    best, *others = (_sign_of(modifiers)(each & WORD) for each in words)
    for other in others:
        best = select((best < other) == wants_least, best, other)
    return select(best < 0, 0, best) if "RELU" in modifiers else best


@_decodes("VIADDMNMX", "U32 S32 RELU")
def _add_extreme(modifiers: Modifiers, operands: Operands) -> Operation:
    result, a, b, c, wants_least = operands
    return _word(result, (wants_least, a, b, c), lambda least, a, b, c: _extreme_of(modifiers, least, a + b, c))


def _plain(op: str, modifiers: str, count: int, compute: Callable[..., Value]) -> None:
    """An instruction with one result, which is a function of its modifiers and operands."""

    @_decodes(op, modifiers)
    def decode(modifiers: Modifiers, operands: Operands) -> Operation:
        if len(operands) != count + 1:
            raise UnknownForm
        return _word(operands[0], operands[1:], partial(compute, modifiers))


def _find_leading_one(modifiers: Modifiers, word: Value) -> Value:
    bit = alu.highest_bit(word if "U32" in modifiers else select(word >> 31, word ^ WORD, word))
    return select(bit < 0, bit, 31 - bit) if "SH" in modifiers else bit


_plain("PRMT", "", 3, lambda _, a, selector, b: alu.permute(a, selector, b))
_plain("IABS", "", 1, lambda _, word: abs(signed(word)))
_plain("POPC", "", 1, lambda _, word: alu.bits_set(word))
_plain("BREV", "", 1, lambda _, word: alu.reversed_bits(word))
_plain("FLO", "U32 SH", 1, _find_leading_one)
_plain("BMSK", "", 2, lambda _, start, width: (1 << alu.least(width, 32)) - 1 << alu.least(start, 32))
_plain("SGXT", "U32", 2, lambda how, word, width: alu.extend(word, width, not how))
_plain("MUFU", "RCP", 1, lambda _, word: alu.float_bits(1 / alu.as_float(word)))


@_decodes("I2F", "RP U32 U64 S64")
def _to_float(modifiers: Modifiers, operands: Operands) -> Operation:
    """Only as a division starts. Its result is exact whatever the last bit of the reciprocal."""
    result, given = operands
    if "RP" not in modifiers:
        raise UnknownForm
    words = _sources(given) if modifiers.isdisjoint(("U64", "S64")) else _wide(given)
    return Operation(results_of(result), words, lambda *words: (alu.rounded_up(words, _sign_of(modifiers) is signed),))


@_decodes("F2I", "FTZ TRUNC NTZ U32 U64")
def _from_float(modifiers: Modifiers, operands: Operands) -> Operation:
    result, given = operands
    if "TRUNC" not in modifiers or modifiers.isdisjoint(("U32", "U64")) or source_of(given).change:
        raise UnknownForm
    count, most = (2, 2.0**64 - 2048) if "U64" in modifiers else (1, float(WORD))
    return Operation(results_of(result, count), _sources(given), lambda word: alu.truncated(word, 0, most))


def predicate_bits(file: str, mask: str) -> dict[str, int]:
    return {f"{file[:-1]}{bit}": bit for bit in range(7) if int(mask, 16) >> bit & 1}


@_decodes("P2R P2UR", "B0 B1 B2 B3")
def _pack_predicates(modifiers: Modifiers, operands: Operands) -> Operation:
    result, file, rest, mask = operands
    bits, shift = predicate_bits(file, mask), 8 * int(min(modifiers, default="B0")[1])

    def pack(rest: Value, *flags: Value) -> Value:
        packed = sum(flag * (1 << bit) for flag, bit in zip(flags, bits.values(), strict=True))
        return rest & ~(int(mask, 16) << shift) | packed << shift

    return _word(result, (rest, *bits), pack)


@_decodes("R2P R2UP")
def _unpack_predicates(_: Modifiers, operands: Operands) -> Operation:
    file, given, mask = operands
    register, _dot, byte = given.partition(".B")
    bits, shift = predicate_bits(file, mask), 8 * int(byte or 0)
    return Operation(
        tuple(bits), _sources(register), lambda word: [word >> shift + at & 1 != 0 for at in bits.values()]
    )


@_decodes("R2UR", "BROADCAST")
def _to_uniform(_: Modifiers, operands: Operands) -> Operation:
    result, given = operands
    return Operation(results_of(result), _sources(given), lambda *both: (alu.first_active(*both),), spans_warp=True)


@_decodes("SHFL", "UP DOWN BFLY IDX")
def _shuffle(modifiers: Modifiers, operands: Operands) -> Operation:
    (mode,), (flag, result, word, lane, limits) = modifiers, operands
    results = (*results_of(flag), *results_of(result))
    return Operation(results, _sources(word, lane, limits), partial(alu.shuffle, mode), spans_warp=True)


@_decodes("VOTE VOTEU", "ANY ALL")
def _vote(modifiers: Modifiers, operands: Operands) -> Operation:
    result, flag, given = operands if len(operands) == 3 else ("RZ", *operands)

    def vote(active: Value, predicate: Value) -> Sequence[Value]:
        lanes = alu.ballot(active, predicate)
        return lanes, lanes != 0 if "ANY" in modifiers else lanes == alu.ballot(active, True)

    return Operation((*results_of(result), *results_of(flag)), _sources(given), vote, spans_warp=True)
