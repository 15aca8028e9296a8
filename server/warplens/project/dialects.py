"""Put the arguments of clang, hipcc and Bazel's compiler wrapper in nvcc's words."""

import re
from collections.abc import Iterable, Iterator

from warplens.lazy import lazy_pattern

ALWAYS_ON = ("-expt-relaxed-constexpr", "-extended-lambda")
"""What clang allows with no flag."""
_SAME = {
    "-ffast-math": "-use_fast_math",
    "-fgpu-rdc": "-rdc=true",
    "-fcuda-rdc": "-rdc=true",
    "-fno-gpu-rdc": "-rdc=false",
    "-ffp-contract=off": "-fmad=false",
    "-ffp-contract=fast": "-fmad=true",
    "-fgpu-flush-denormals-to-zero": "-ftz=true",
    "-fcuda-flush-denormals-to-zero": "-ftz=true",
    "-Xcuda-ptxas": "-Xptxas",
}
_WRAPPERS = ("-Xclang", "-Xarch_device")
_WITH_A_VALUE = ("-Xarch_host", "-include-pch", "-target", "-resource-dir", "-Xcuda-fatbinary")
_CLANGS_OWN = lazy_pattern(
    r"""--(?:no-)?cuda-(?:path|include-ptx|feature|version-check|device-only|host-only|compile-host-device).*
      | --(?:rocm|hip|gcc)-[\w-]+=.* | --target=.* | -stdlib=.* | -nocudalib | -nogpulib | --cuda_log
      | --(?:no-)?offload-(?:new-driver|compress) | -Qunused-arguments | -fno-pch-timestamp
      | -D__HIP_(?:PLATFORM_(?:AMD|HCC)|ROCclr)__(?:=1)?""",
    re.VERBOSE,
)
_TARGETS = lazy_pattern(r"--(?:offload-arch|cuda-gpu-arch|amdgpu-target)=(.*)")


def in_nvccs_words(words: Iterable[str]) -> Iterator[str]:
    rest = (word for word in words if word not in _WRAPPERS)
    for word in rest:
        if found := _TARGETS.fullmatch(word):
            yield from (f"--offload-arch={each}" for each in found[1].split(",") if not each.startswith("gfx"))
        elif word.startswith("-nvcc_options"):
            option = word.partition("=")[2] or next(rest, "")
            yield f"--{option.replace('relaxed-constexpr', 'expt-relaxed-constexpr').replace('expt-expt', 'expt')}"
        elif word in _WITH_A_VALUE:
            next(rest, None)
        elif not _CLANGS_OWN.fullmatch(word):
            yield _SAME.get(word, word)
