"""nvcc's options, by what they mean to us."""

import re
from enum import Enum, auto

from msgspec import Struct

from warplens.lazy import lazy_pattern


class Use(Enum):
    SAFE = auto()
    """It shapes device code, and can't run a program or write a file. Only these may stand in FLAGS."""
    TRUSTED = auto()
    """It shapes device code, and is taken only from the user or a trusted project."""
    NOISE = auto()
    """It doesn't shape device code: passed on from the user, dropped from a database."""
    UNUSUAL = auto()
    """It may shape device code: passed on from the user, dropped from a database with a warning."""
    OUTPUT = auto()
    """It chooses what nvcc makes and where, which is ours to choose."""
    TARGET = auto()
    OPTIONS_FILE = auto()


class Option(Struct, frozen=True):
    name: str
    use: Use
    takes_value: bool


# "short long", with "=" after an option that takes a value. Where one name stands alone, both spellings have it.
_TABLE = {
    Use.SAFE: """
        D define-macro=, U undefine-macro=, I include-path=, isystem system-include=, include pre-include=, std=,
        O optimize=, use_fast_math, ftz=, prec-div=, prec-sqrt=, fmad=, maxrregcount=, rdc relocatable-device-code=,
        expt-relaxed-constexpr, expt-extended-lambda, extended-lambda, extra-device-vectorization, restrict,
        Xptxas ptxas-options=, default-stream=, Ofc Ofast-compile=, dopt=, jtd jump-table-density=,
        ftemplate-depth=, noeh no-exceptions, nohdinitlist no-host-device-initializer-list, keep-device-functions,
        nohdmoveforward no-host-device-move-forward, static-global-template-stub=, device-stack-protector=,
        device-entity-has-hidden-visibility=, ewp extensible-whole-program, allow-unsupported-compiler,
        w disable-warnings, diag-suppress=, Wno-deprecated-declarations
    """,
    Use.TRUSTED: """
        ccbin compiler-bindir=, Xcompiler compiler-options=, G device-debug, Xcicc=, Xcudafe=, split-compile=,
        split-compile-extended=
    """,
    Use.NOISE: """
        Werror=, diag-error=, diag-warn=, ftemplate-backtrace-limit=, frandom-seed=, opt-info optimization-info=,
        Wreorder, Wmissing-launch-bounds, Wdefault-stream-launch, Wext-lambda-captures-this, use-local-env,
        forward-unknown-to-host-compiler, forward-unknown-to-host-linker, forward-unknown-opts,
        err-no display-error-number, no-err-no no-display-error-number
    """,
    Use.UNUSUAL: """
        sanitize=, target-dir target-directory=, ldir libdevice-directory=, e entries=, noprof dont-use-profile,
        no-align-double, astoolspatch compile-as-tools-patch, reloc-ptx relocatable-ptx
    """,
    Use.OUTPUT: """
        o output-file=, odir output-directory=, c compile, ptx, cubin, fatbin, cuda, E preprocess, link, lib, run,
        dlink device-link, shared, x=, m machine=, m64, M generate-dependencies, MM, MD, MMD, MP, MF dependency-output=,
        MT dependency-target-name=, l library=, L library-path=, cudart=, cudadevrt=, Xlinker linker-options=,
        Xnvlink nvlink-options=, Xarchive archive-options=, Xfatbin=, g debug, lineinfo generate-line-info, keep,
        keep-dir=, save-temps, dryrun, v verbose, t threads=, time=, res-usage resource-usage, compress-mode=,
        src-in-ptx source-in-ptx, brief-diag brief-diagnostics=, Wno-deprecated-gpu-targets,
        dlto dlink-time-opt, fdevice-time-trace=, run-args=, h help, V version, fdevice-syntax-only, optix-ir,
        lto, ltoir, gen-opt-lto, objtemp objdir-as-tempdir, arbin archiver-binary=, pg profile, no-compress,
        nodlink no-device-link, hls host-linker-script=, aug-hls augment-host-linker-script, r relocatable-link,
        jobserver, generate-dependencies-with-compile, generate-nonsystem-dependencies-with-compile,
        generate-nonsystem-dependencies, generate-dependency-targets, MQ=
    """,
    Use.TARGET: "arch gpu-architecture=, code gpu-code=, gencode generate-code=, cuda-gpu-arch offload-arch=",
    Use.OPTIONS_FILE: "optf options-file=",
}


def _options() -> dict[str, Option]:
    options: dict[str, Option] = {}
    for use, entries in _TABLE.items():
        for entry in entries.split(","):
            names = entry.replace("=", "").split()
            option = Option(f"-{names[0]}", use, entry.strip().endswith("="))
            options |= {dashes + name: option for name in names for dashes in ("-", "--")}
    return options


OPTIONS = _options()
PATH_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter", "-include")
LINK_TIME = lazy_pattern(r"--?(?:d?lto|dlink-time-opt)|.*\blto_[0-9].*")
"""With these, the linker makes the machine code."""

SAFE_FOR_PTXAS = lazy_pattern(
    r"""-O[0-3] | -v | --verbose | -w | --?(?:
        (?:opt-level|maxrregcount|maxntid|minnctapersm|regUsageLevel|register-usage-level)=[0-9,]+
      | (?:dlcm|dscm|flcm|fscm|def-load-cache|def-store-cache|force-load-cache|force-store-cache)=[a-z]{2}
      | (?:fmad|allow-expensive-optimizations)(?:=true|=false)?
      | warn-spills | warn-on-spills | warn-lmem-usage | warn-on-local-memory-usage | warn-double-usage
      | warn-on-double-precision-use | disable-optimizer-constants | disable-optimizer-consts | disable-warnings
      | dont-merge-basicblocks | no-bb-merge | return-at-end | ret-end )""",
    re.VERBOSE,
)
SHAPING_HOST_FLAG = lazy_pattern(
    r"""-pthread | -m(?:arch|cpu)=[\w.+-]+ | -m(?:no-)?(?:avx|s?sse|fma|f16c|bmi|amx|popcnt|lzcnt)[\w.-]*
      | -O(?:[0-3sgz]|fast)? | -std=(?:c|gnu)\+\+\w\w | -nostdinc(?:\+\+)? | -Wno-builtin-macro-redefined
      | -f(?:no-)?(?:signed-char|unsigned-char|short-wchar|short-enums|exceptions|rtti|openmp|permissive|char8_t
                    |fast-math|finite-math-only|math-errno|concepts|coroutines|sized-deallocation|aligned-new)""",
    re.VERBOSE,
)
"""Host compiler flags that change types or predefined macros, which device code sees too."""
HOST_ONLY_FLAG = lazy_pattern(
    r"""-W.* | -g.* | -M.* | -[lL].* | -w | -E | -S | -pipe | -pedantic.* | -m64 | -mtune=.* | -mcmodel=.* | -rdynamic
      | -static.* | -shared.* | -pie | -no-canonical-prefixes | --?coverage | --param.* | -m(?:no-)?omit-leaf-.*
      | -f(?:no-)?(?:PI[CE]|pi[ce]|plt|common|visibility.*|stack-.*|cf-protection.*|diagnostics-.*|color-diagnostics
                    |message-length=.*|show-.*|max-errors=.*|error-limit=.*|(?:function|data)-sections|omit-frame-.*
                    |lto.*|fat-lto-objects|use-ld=.*|strict-.*|wrapv|tree-.*|unroll-.*|inline.*|profile-.*|test-coverage
                    |trapping-math|(?:asynchronous-)?unwind-tables|canonical-system-headers|semantic-interposition
                    |(?:debug|file|macro)-prefix-map=.*|debug-.*|var-tracking.*|merge-all-constants|gnu-unique
                    |record-gcc-switches|template-backtrace-limit=.*|delete-null-pointer-checks|time-.*)""",
    re.VERBOSE,
)
"""Those that device code never notices."""
PLAIN_VALUE = lazy_pattern(r"[\w+.,:=/-]+", re.ASCII)
"""No shell makes anything else of these."""
