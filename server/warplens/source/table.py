"""The directives: each one's name, syntax and help, in one place."""

from enum import Enum, auto

from msgspec import Struct

from warplens.source.budgets import NAMES


class Kind(Enum):
    MATCH = auto()
    COUNT = auto()
    NOT = auto()
    THEN = auto()
    NEXT = auto()
    BUDGET = auto()
    EQUALS = auto()
    INSTANCE = auto()
    KERNEL = auto()
    ARCH = auto()
    FLAGS = auto()
    VARIANT = auto()
    LAUNCH = auto()
    ALLOW = auto()
    TUNE = auto()


PATTERN_KINDS = frozenset({Kind.MATCH, Kind.COUNT, Kind.NOT, Kind.THEN, Kind.NEXT})
CHECK_KINDS = PATTERN_KINDS | {Kind.BUDGET, Kind.EQUALS}


class Spec(Struct, frozen=True):
    name: str
    """A count's `-n` or `-n+` follows this."""
    kind: Kind
    example: str
    """An argument."""
    help: str
    on_sass: bool = False

    @property
    def is_check(self) -> bool:
        return self.kind in CHECK_KINDS


def _patterns(prefix: str, code: str, example: str) -> list[Spec]:
    forms = [
        ("", Kind.MATCH, f"The pattern matches the kernel's {code} at least once."),
        ("-COUNT", Kind.COUNT, f"The pattern matches the kernel's {code} exactly n times, or with n+ at least n."),
        ("-NOT", Kind.NOT, f"The pattern never matches the kernel's {code}."),
        ("-THEN", Kind.THEN, f"The pattern matches after the line of {code} that the positive check above matched."),
        ("-NEXT", Kind.NEXT, f"The pattern matches the {code} instruction right after the positive check above."),
    ]
    return [Spec(prefix + suffix, kind, example, text, on_sass=code == "SASS") for suffix, kind, text in forms]


def _tune(name: str, example: str, text: str) -> Spec:
    return Spec(name, Kind.TUNE, example, text)


SPECS = {
    spec.name: spec
    for spec in [
        *_patterns("CHECK", "PTX", "ld.global.v4"),
        *_patterns("CHECK-SASS", "SASS", "LDG.E.128"),
        Spec(
            "CHECK-BUDGET",
            Kind.BUDGET,
            "regs <= 64, spills == 0",
            f"Each comparison holds, on {', '.join(NAMES)}.",
        ),
        Spec("CHECK-EQUALS", Kind.EQUALS, "by_hand", "The kernel's PTX is that of another kernel, but for names."),
        Spec("INSTANCE", Kind.INSTANCE, "<float, 4>", "Instantiates the template kernel with these arguments."),
        Spec(
            "KERNEL",
            Kind.KERNEL,
            "lib::copy<float4>",
            "Stands in for a kernel of an included header, and takes the directives above it.",
        ),
        Spec("ARCH", Kind.ARCH, "sm_80 sm_90", "The targets that this file is checked on."),
        Spec("FLAGS", Kind.FLAGS, "--use_fast_math -DN=4", "Further nvcc flags for this file."),
        Spec("VARIANT", Kind.VARIANT, "wide = -DREAL=double", "A named set of flags; the file is judged in each."),
        Spec(
            "LAUNCH",
            Kind.LAUNCH,
            "block = (32, 8), n = 4096",
            "The block and the values that accesses are counted for.",
        ),
        Spec("ALLOW", Kind.ALLOW, "double-math (why)", "Silences these findings for the next statement or kernel."),
        _tune("TUNE", "BX = 16, 32", "A parameter to tune, and its values."),
        _tune("TUNE-WHERE", "BX * BY <= 512", "Only configurations that meet this condition exist."),
        _tune("TUNE-SIZE", "n = 512, 2048", "The problem sizes to tune for."),
        _tune("TUNE-LAUNCH", "grid = cdiv(n, 256), block = 256", "How to launch this kernel."),
        _tune("TUNE-ARGS", "c = output(n), a = random(n)", "The kernel's arguments, by name."),
        _tune("TUNE-REFERENCE", "plain", "The kernel or Python function that gives the right answer."),
        _tune("TUNE-MODE", "fp32, rtol = 1e-4, atol = 1e-3", "A math mode and its tolerance."),
        _tune("TUNE-APPROVE", "fp32 where PRODUCTS == 3", "Lets these candidates compute in a narrower format."),
        _tune("TUNE-RIVAL", "other", "Another implementation that competes."),
    ]
}
