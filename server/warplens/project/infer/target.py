"""The target that code needs, where nothing names one, or a build file names very many."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from warplens.code.targets import DEFAULT_TARGET, Target, TargetRange
from warplens.lazy import lazy_pattern

MAX_TARGETS = 4
"""Of a build file that names more, only those that the code calls for are compiled."""
_FEATURES = {
    Target(120, "a"): r"\bS[Mm]120|\.kind::(?:f8f6f4|mxf\w+)\S*\.m16n8|mma\.sync\S*\.kind::",
    Target(103, "a"): r"\bS[Mm]103",
    Target(100, "a"): r"tcgen05|\bS[Mm]100|cta_group|e2m1x2|e2m3x2|e3m2x2|ue8m0",
    Target(100): r"clusterlaunchcontrol|\.f32x2|__f(?:add|mul|fma)2_r",
    Target(90, "a"): r"wgmma|GMMA|setmaxnreg|\bS[Mm]90|tensormap[._]replace",
    Target(90): r"""__cluster_dims__|this_cluster|cluster_group|\bcluster(?:id|_\w*rank)|[.:]cluster\b|async[._]bulk
        |stmatrix|elect\.sync|griddepcontrol|cudaGridDependencySync|cudaTriggerProgrammatic|multimem|expect_tx
        |barrier_arrive_tx|mbarrier[._]try_wait|fence[._]proxy[._]async|\b(?:add|sub|mul|ex2|tanh)[.\w]*\.bf16
        |\b(?:atom|red)\.[.\w]*\.(?:bf16|v[248]\.f)""",
    Target(89): r"\.e4m3|\.e5m2|\bS[Mm]89",
    Target(80): r"cp\.async|\.bf16|\.tf32|redux\.sync|__reduce_\w+_sync|mbarrier|m16n8k16|\bS[Mm]80|__nv_bfloat16|tf32",
}
"""As PTX, CUDA and CUTLASS spell them."""
_STRING = lazy_pattern(r"\$str\w*(?:\$\w+)?\[\d+\] = \{([\d, ]+)\}")


@cache
def _patterns() -> list[tuple[Target, re.Pattern[str]]]:
    return [(target, re.compile(pattern, re.VERBOSE)) for target, pattern in _FEATURES.items()]


def features_in(text: str) -> list[Target]:
    """The targets that bring what a text uses, the latest first."""
    return [target for target, pattern in _patterns() if pattern.search(text)]


def named_in(text: str) -> list[Target]:
    """The targets that messages, names or `#if` lines speak of, the earliest first."""
    found = {
        Target(int(number), letter.lower())
        for number, letter in re.findall(r"(?i)(?<![a-z])sm_?(\d{2,3})([af]?)", text)
    }
    for relation, number in re.findall(r"__CUDA_ARCH__ *([<>=!]=?) *(\d{2,3})0\b", text):
        found.add(Target(int(number)) if relation not in (">", "<=") else Target(int(number) // 10 * 10 + 10))
    found.update(Target(int(number), "a") for number in re.findall(r"__CUDA_ARCH_SPECIFIC__\D{1,6}(\d{2,3})0\b", text))
    found.update(Target(int(number), "a") for number in re.findall(r"__CUDA_ARCH_FEAT_SM(\d{2,3})_ALL", text))
    return sorted(found)


def complaints_in(ptx: str) -> list[str]:
    """The messages that a module holds ready for running on a target that lacks something."""
    strings = (
        bytes(int(each) & 255 for each in re.findall(r"\d+", found)).decode("latin-1") for found in _STRING.findall(ptx)
    )
    about = r"(?i)(?:without|requires?|only|support).*(?:_ARCH_|sm_?\d\d|compute capability)"
    return [each for each in strings if re.search(about, each[:400])]


def beyond(current: Target, wanted: Iterable[Target], offered: Sequence[Target]) -> list[Target]:
    """Those of `wanted` that have more than `current`; if the build has `offered` any, its nearest ones."""
    later = (
        each
        for each in wanted
        if each.cc > current.cc or (each.cc == current.cc and each.suffix and not current.suffix)
    )
    found = (_nearest(each, offered) if offered else each for each in later)
    return [each for each in dict.fromkeys(found) if each and each != current]


def _nearest(wanted: Target, offered: Sequence[Target]) -> Target | None:
    fitting = (
        each for each in offered if ((each.cc == wanted.cc and each.suffix) if wanted.suffix else each.cc >= wanted.cc)
    )
    return min(fitting, default=None)


def narrowed(offered: Sequence[Target], name: str, code: str, selected: Iterable[TargetRange]) -> list[Target]:
    """The one that suits a file's name and code, and one for each selector that it doesn't fit."""
    used = features_in(code)
    # A name such as gemm_sm90.cu or 48_hopper_gemm says what the file is for, whatever else it mentions.
    generations = {"hopper": 90, "blackwell": 100, "ampere": 80, "turing": 75}
    said = [each.cc for each in named_in(name)] + [cc for word, cc in generations.items() if word in name.lower()]
    wanted = [*(each for each in used if each.cc in said[:1]), *used, *map(Target, said), DEFAULT_TARGET]
    chosen = [next(filter(None, (_nearest(each, offered) for each in wanted)), max(offered))]
    for each in selected:
        if not any(map(each.has, chosen)):
            chosen += [target for target in sorted(offered) if each.has(target)][:1]
    return chosen
