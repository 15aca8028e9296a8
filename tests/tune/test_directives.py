"""The TUNE lines, with no compile."""

import random
from itertools import product
from pathlib import Path

import pytest

from tests.support import FIXTURES, ROOT
from tests.tune.helpers import SCALE, edited, line_of
from warplens.source.document import read_document
from warplens.source.tuning.expressions import parameter_value, parse_expression
from warplens.source.tuning.mistakes import review_specs
from warplens.source.tuning.space import Space, problem_sizes
from warplens.source.tuning.types import Element, read_type


def reviewed(text):
    return review_specs(read_document(Path("/k.cu"), text))


def mistakes(text):
    return {directive.line: mistake.message for directive, mistake in reviewed(text).mistakes.items()}


def with_line(line):
    return edited(SCALE, "// TUNE-MODE", f"// {line}\n// TUNE-MODE")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("cdiv(n, 3) * 3", 12),
        ("min(n, 4) + max(1, 2, 3)", 7),
        ("1 < n <= 10 and not n % 2", True),
        ("(n // 4, n / 4, 1 << n)", (2, 2.5, 1024)),
        ("2.5f if T == 'float' else 16u", 2.5),
        ("n in (9, 10) or 1 // 0", True),
        ("sizeof(T) * sizeof(double2)", 64),
        ("0x1f", 31),
        ("min(n,\xa0\t2)", 2),
    ],
)
def test_expressions(text, value):
    assert parse_expression(text).value({"n": 10, "T": "float"}) == value


def test_arithmetic_agrees_with_python():
    chance = random.Random(1)

    def made(depth):
        if not depth:
            return chance.choice(["a", "b", str(chance.randint(1, 9))])
        mark = chance.choice(["+", "-", "*", "//", "%", "<", "==", "and", "or", "&", "|"])
        return chance.choice(["({} {} {})", "{} {} {}"]).format(made(depth - 1), mark, made(chance.randrange(depth)))

    for _ in range(500):
        text, names = made(4), {"a": 7, "b": -3}
        try:
            expected = eval(text, {}, names)
        except ZeroDivisionError:
            with pytest.raises(ValueError, match="divides by zero"):
                parse_expression(text).value(names)
        else:
            assert parse_expression(text).value(names) == expected, text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').system('true')", "only arithmetic"),
        ("open('x')", "unknown function 'open'"),
        ("n.real", "only arithmetic"),
        ("[x for x in (1, 2)]", "only arithmetic"),
        ("(lambda: 1)()", "only arithmetic"),
        ("9 ** 9 ** 9", "limit of 128 bits"),
        ("1 << 10 ** 9", "limit of 128 bits"),
        ("'a' * 10 ** 9", "is no number"),
        ("n > 1 && n < 4", "write 'and' for &&"),
        ("-" * 3000 + "1", "nests deeper"),
        ("+".join("1" * 1900), "nests deeper"),
        ("(" * 1000 + "1" + ")" * 1000, "is no expression"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_arithmetic_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_expression(text).value({"n": 1})


def test_a_parameter_means_what_it_does_in_cpp():
    texts = ["16", "16u", "0x10", "020", "-1", "0.5f", "true", "float", "Tile<2, 2>", "1 << 4", "7/2"]
    assert [parameter_value(each) for each in texts] == [
        16,
        16,
        16,
        16,
        -1,
        0.5,
        True,
        "float",
        "Tile<2, 2>",
        16,
        "7/2",
    ]


@pytest.mark.parametrize(
    ("text", "element", "is_pointer", "is_const"),
    [
        ("float const*", Element("f32"), True, True),
        ("const __half2* __restrict__", Element("f16", 2), True, True),
        ("float* const", Element("f32"), True, False),
        ("unsigned long", Element("u64"), False, False),
        ("ulonglong2", Element("u64", 2), False, False),
        ("float (*) [16]", Element("f32", 16), True, False),
        ("float const**", None, True, False),
        ("Span<float const*>", None, False, False),
    ],
)
def test_types(text, element, is_pointer, is_const):
    found = read_type(text)
    assert (found.element, found.is_pointer, found.is_const) == (element, is_pointer, is_const)


def test_the_space_of_the_matrix_product():
    found = reviewed((FIXTURES / "tune" / "matmul.cu").read_text())
    plain, tiled = found.specs
    assert not found.mistakes and tiled.is_tuned and not plain.is_tuned
    space = Space(tiled, tiled.conditions, {})
    labels = [space.config(point).label("matmul") for point in space.points]
    assert len(set(labels)) == 192 and labels[1] == "matmul[BX=8,BY=4,TX=1,TY=2]"


def test_a_space_is_what_the_conditions_leave_of_the_product():
    chance, axes = random.Random(3), {"A": (0, 1, 2), "B": (4,), "C": (3, 0, 6, 2), "D": (1, 5)}
    pool = ["A < C", "B > 3", "C + D != 7", "A * D < 6", "n > 0", "C != 3"]
    for _ in range(60):
        # The second is due first, and would divide by zero but for the one above it.
        conditions = chance.sample(pool, chance.randrange(4)) + ["A * D", "6 // A > 2"] * chance.randrange(2)
        lines = [f"TUNE: {name} = {str(list(values))[1:-1]}" for name, values in axes.items()]
        lines += [f"TUNE-WHERE: {each}" for each in conditions]
        spec = reviewed(edited(SCALE, "TUNE: BLOCK = 128, 256", "\n// ".join(lines))).specs[1]
        every = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        kept = [each for each in every if all(eval(text, {"n": 1}, each) for text in conditions)]
        space = Space(spec, spec.conditions, {"n": 1})
        assert [space.config(point).values for point in space.points] == kept
        assert [each for each in every if space.point(each) is not None] == kept


def test_size_lines_multiply_and_shapes_do_not():
    spec = reviewed(with_line("TUNE-SIZE: (m, k) = (1, 2), (3, n // 2)\n// TUNE-SIZE: b = 1e3, sms")).specs[1]
    sizes = [tuple(each.values()) for each in problem_sizes(spec, {"sms": 5})]
    assert sizes == [(4096, 1, 2, 1000), (4096, 1, 2, 5), (4096, 3, 2048, 1000), (4096, 3, 2048, 5)]


@pytest.mark.parametrize(
    "text",
    [
        SCALE,
        (ROOT / "examples" / "tuning" / "row_sums.cu").read_text(),
        "#ifndef BLOCK\n#define BLOCK 64\n#endif\n" + SCALE + "#undef BLOCK\n",
        "#if !defined(BLOCK)\n#define BLOCK 64\n#endif\n" + SCALE,
        "__constant__ float gains[4];\n" + with_line("TUNE-ARGS: gains = random(4)"),
        '#include "gains.cuh"\n' + with_line("TUNE-ARGS: gains = random(4)"),
        with_line("TUNE: T = float, __half\n// TUNE-WHERE: T == float or mode == fp16"),
        with_line("TUNE-WHERE: cc < 0"),
        "// TUNE: N = 1, 2\n__global__ void only_checked(float* x) {}\n",
    ],
    ids=range(9),
)
def test_sound_lines_have_no_mistake(text):
    assert mistakes(text) == {}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("TUNE-WHERE: BLOK > 1", "unknown name 'BLOK'; did you mean BLOCK?"),
        ("TUNE-WHERE: BLOCK > 1000", "the space is empty"),
        ("TUNE-WHERE: 1 // (BLOCK - 128)", "divides by zero for BLOCK = 128"),
        ("TUNE-WHERE: BLOCK > 1, BLOCK < 9", "join several with 'and'"),
        ("TUNE: BLOCK = 1", "is a parameter or size of this kernel already"),
        ("TUNE: cc = 1", "has a meaning of its own"),
        ("TUNE: X = 16, 0x10", "one number twice"),
        ("TUNE-SIZE: m = 1, 1", "listed twice"),
        ("TUNE-SIZE: m = BLOCK", "unknown name 'BLOCK'"),
        ("TUNE-SIZE: m = 1, k = 2", "needs a TUNE-SIZE line of its own"),
        ("TUNE-SIZE: (m, k) = (1, 2), (3)", "has 1 value(s) for the 2 names"),
        ("TUNE-LAUNCH: grid = 1", "grid is given on line 9 already"),
        ("TUNE-LAUNCH: shared = 1", "unknown name 'shared'"),
        ("TUNE-ARGS: gain = 2.0", "has no parameter or __constant__ symbol 'gain'"),
        ("TUNE-ARGS: n = random(4)", "'n' is a number (int)"),
        ("TUNE-ARGS: x = randon(4)", "did you mean random?"),
        ("TUNE-ARGS: x = output(4, 4)", "a shape is written output((m, n))"),
        ("TUNE-ARGS: x = random(4, 4)", "give both bounds"),
        ("TUNE-ARGS: in.x = 1", "'in' is given whole"),
        ("TUNE-ARGS: n.* = 1", "can only be 0"),
        ("TUNE-ARGS: n.x = 1", "'n' is a int, so it is given whole"),
        ("TUNE-ARGS: x = random(4, type = Row)", "type takes a built-in number"),
        ("TUNE-ARGS: x = tensor_map(in)", "takes the name of a buffer and a box"),
        ("TUNE-ARGS: x = tensor_map(ouy, box = 4)", "no TUNE-ARGS line makes a buffer 'ouy'; did you mean out?"),
        ("TUNE-ARGS: x = tensor_map(in, box = 4, swizle = 64)", "did you mean swizzle?"),
        ("TUNE-ARGS: n = tensor_map(in, box = 4)", "a tensor_map needs a CUtensorMap"),
        ("TUNE-MODE: float32", "unknown mode 'float32'"),
        ("TUNE-MODE: fp16, rtol = -1", "can't be negative"),
        ("TUNE-MODE: fp16, atol = 1e999", "no finite number"),
        ("TUNE-MODE: fp16, atol = BLOCK", "unknown name 'BLOCK'"),
        ("TUNE-APPROVE: tf32 where BLOCK == 128", "no TUNE-MODE line names the mode tf32"),
        ("TUNE-APPROVE: fp32 if BLOCK == 128", "takes a mode and a condition"),
        ("TUNE-REFERENCE: plain", "a reference is given on line 11 already"),
        ("TUNE-RIVAL: scale", "names this very kernel"),
        ("TUNE-RIVAL: plian", "did you mean plain?"),
        ("TUNE-RIVAL: lib.py", "one Python function such as"),
    ],
)
def test_a_mistake_stands_on_its_own_line(line, message):
    assert message in mistakes(with_line(line))[line_of(SCALE, "// TUNE-MODE")]


@pytest.mark.parametrize(
    ("changes", "where", "message"),
    [
        (("in = random(n)", "in = 2.0"), "TUNE-ARGS", "'in' is a pointer (const float*)"),
        (("in = random(n)", "in = output(n)"), "TUNE-ARGS", "points to const"),
        ((", in = random(n)", ""), "TUNE-ARGS", "the parameter 'in' of 'scale' gets no value"),
        ((", block = BLOCK", ""), "cdiv(n, BLOCK)", "the launch has no block"),
        (("plain(float* out", "plain(float* result"), "TUNE-REFERENCE", "'result' of 'plain' gets no value"),
        (("// TUNE-LAUNCH: grid = cdiv(n, 256), block = 256", ""), "TUNE-REFERENCE", "needs a TUNE-LAUNCH line"),
        (("cdiv(n, 256)", "cdiv(m, 256)"), "cdiv(m, 256)", "unknown name 'm'"),
        (("\n\n", "\n#define BLOCK 64\n"), "TUNE: BLOCK", "line 6 redefines BLOCK"),
        (("\n\n", "\n#ifdef BLOCK\n#undef BLOCK\n#endif\n"), "TUNE: BLOCK", "line 7 redefines BLOCK"),
        (('extern "C"', "template <int BLOCK>"), "TUNE: BLOCK", "INSTANCE: <BLOCK>"),
    ],
)
def test_lines_that_do_not_fit_the_code(changes, where, message):
    text = edited(SCALE, *changes)
    assert message in mistakes(text)[line_of(text, where)]


def test_a_space_past_a_limit_is_refused():
    def space(count, more=""):
        return with_line("\n// ".join(f"TUNE: P{n} = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9" for n in range(count)) + more)

    assert "past the limit of 1,000,000" in "".join(mistakes(space(40)).values())
    assert mistakes(space(5, "\n// TUNE: Q = 1, 2, 3, 4, 5")) == {}
    assert "20,000,000" in "".join(mistakes(space(5, "\n// TUNE-SIZE: s = " + str(list(range(101)))[1:-1])).values())
    sizes = "\n// ".join(f"TUNE-SIZE: s{n} = 1, 2, 3, 4" for n in range(30))
    assert "more rows than the limit of 1,000" in "".join(mistakes(with_line(sizes)).values())


def test_a_mistyped_name_comes_with_its_fix():
    text = with_line("TUNE-WHERE: n > 1 and BLOK > 1")
    (fix,) = (each.fix for each in reviewed(text).mistakes.values())
    line = text.split("\n")[fix.span.line - 1]
    assert line[: fix.span.column - 1] + fix.text + line[fix.span.end - 1 :] == "// TUNE-WHERE: n > 1 and BLOCK > 1"


def test_no_damage_to_the_lines_raises():
    chance, start, end = random.Random(2), SCALE.index("// TUNE: BLOCK"), SCALE.index("extern")
    blamed = 0
    for _ in range(600):
        at = chance.randrange(start, end)
        blamed += bool(
            mistakes(SCALE[:at] + chance.choice(["", *"()[],=<'\"\\:.é*-0 "]) + SCALE[at + chance.randrange(3) :])
        )
    assert blamed > 200
