"""Flags from the Python scripts that build torch extensions: CUDAExtension, `load` and `load_inline`."""

import ast
import glob
import itertools
import math
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct

from warplens.encoding import to_text
from warplens.process import run
from warplens.project.command import CompileCommand
from warplens.project.infer.evaluation import MAX_LENGTH, UNKNOWN, Evaluator, TooIntricate, Unsure, as_text
from warplens.project.infer.inquiry import Inquiry
from warplens.project.infer.libraries import TorchBuilder
from warplens.project.infer.tree import text_of
from warplens.structs import replace

_TORCH = "torch.utils.cpp_extension"
_BUILDERS = ("CUDAExtension", "load", "load_inline")
_INLINE_HEADERS = ("torch/types.h", "cuda.h", "cuda_runtime.h")
_MOST_MATCHES = 5000
_NVCC_SECONDS = 30
_PATCHED = "it changes how torch builds extensions"


class Extension(Struct, frozen=True):
    entries: list[CompileCommand]
    doubt: str


def read_extensions(script: Path, inquiry: Inquiry, torch: TorchBuilder) -> tuple[list[Extension], set[str]]:
    """And the paths that it listed or tested. Raises ValueError."""
    text = text_of(script)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text.encode(errors="replace").decode())
        reader = _Script(script, inquiry, torch)
        # Where the defaults turn the extension off, take the branches that lead to it.
        for forced in (False, True):
            if not reader.extensions:
                reader.doubt = "it builds this file only under a condition that doesn't hold here" * forced
                if re.search(r"cpp_extension\.\w+ *= ", text):
                    reader.doubt = _PATCHED
                scope = {"__file__": str(script), "__name__": "__main__"}
                Evaluator(reader.world(), _builds_cuda, forced).run(module, scope)
    except (SyntaxError, MemoryError) as error:
        raise ValueError(error) from None
    except (RecursionError, TooIntricate):
        raise ValueError("it is too intricate to follow") from None
    return reader.extensions, reader.listed


def _builds_cuda(node: ast.AST) -> bool:
    return any(getattr(each, "id", getattr(each, "attr", None)) in _BUILDERS for each in ast.walk(node))


class _Script:
    def __init__(self, script: Path, inquiry: Inquiry, torch: TorchBuilder) -> None:
        self._folder, self._inquiry, self._torch = script.parent, inquiry, torch
        self._env = dict(os.environ)
        self.extensions: list[Extension] = []
        self.listed: set[str] = set()
        self.doubt = ""

    def world(self) -> dict[str, Any]:
        """As on a Linux machine with CUDA, in the script's folder."""
        toolkit = os.path.dirname(os.path.dirname(os.path.realpath(self._inquiry.nvcc or "/usr/local/cuda/bin/nvcc")))
        return {
            f"{_TORCH}.CUDAExtension": self._setuptools,
            f"{_TORCH}.load": partial(self._just_in_time, False),
            f"{_TORCH}.load_inline": partial(self._just_in_time, True),
            f"{_TORCH}.CUDA_HOME": toolkit,
            f"{_TORCH}.ROCM_HOME": None,
            f"{_TORCH}.HIP_HOME": None,
            f"{_TORCH}.IS_HIP_EXTENSION": False,
            f"{_TORCH}.include_paths": lambda *_, **__: [],
            "torch.cuda.is_available": lambda: True,
            "torch.version.hip": None,
            "torch.__version__": self._torch.version or UNKNOWN,
            "torch.__path__": [os.path.dirname(self._torch.folder)] if self._torch.folder else UNKNOWN,
            "subprocess.check_output": self._output,
            **dict.fromkeys(("packaging.version.parse", "packaging.version.Version"), _version),
            "sys.platform": sys.platform,
            "sys.argv": ["setup.py"],
            "os.name": "posix",
            "platform.system": lambda: "Linux",
            "os.environ": self._env,
            "os.getenv": self._env.get,
            "os.getcwd": lambda: str(self._folder),
            "os.listdir": lambda folder=".": list(map(os.path.basename, self._glob(f"{as_text(folder)}/*"))),
            "os.sep": "/",
            "os.fspath": as_text,
            **{
                f"os.{each}{name}": value
                for each in ("", "path.")
                for name, value in (("curdir", "."), ("pardir", ".."))
            },
            **{
                f"os.path.{name}": getattr(os.path, name)
                for name in ("join", "dirname", "basename", "splitext", "normpath")
            },
            **{f"os.path.{name}": self._absolute for name in ("abspath", "realpath")},
            "os.path.relpath": lambda path, *_: self._absolute(path),
            **{f"os.path.{name}": partial(self._test, name) for name in ("exists", "isdir", "isfile")},
            "glob.glob": self._glob,
            "glob.iglob": self._glob,
            "pathlib.Path": PurePosixPath,
            "itertools.product": _product,
            "open": lambda path, *_, **__: PurePosixPath(path),
            "str": as_text,
            "int": int,
            "bool": bool,
            "len": len,
            "dict": dict,
            "max": lambda values, key=None: max(values, key=key),
            "map": lambda function, values: [function(each) for each in values],
            "zip": lambda *lists: list(zip(*lists, strict=False)),
            **dict.fromkeys(("list", "set", "sorted", "tuple"), list),
            **dict.fromkeys(("method:resolve", "method:absolute"), lambda path: PurePosixPath(self._absolute(path))),
            # A file's path between NULs stands for its text, and can be followed into `load_inline`.
            **dict.fromkeys(("method:read", "method:read_text"), lambda path, *_: f"\0{self._absolute(path)}\0"),
            "method:exists": partial(self._test, "exists"),
            "method:is_dir": partial(self._test, "isdir"),
            "method:relative_to": lambda path, _: path,
            "method:glob": lambda path, pattern: [*map(PurePosixPath, self._glob(f"{path}/{pattern}", True))],
            "method:rglob": lambda path, pattern: [*map(PurePosixPath, self._glob(f"{path}/**/{pattern}", True))],
        }

    def _output(self, command: Any, **_: Any) -> Any:
        """Scripts ask nvcc for its version. Ours answers, whichever they name."""
        program, option = command
        if not self._inquiry.nvcc or not as_text(program).endswith("nvcc") or option not in ("-V", "--version"):
            return UNKNOWN
        return to_text(run([self._inquiry.nvcc, "--version"], timeout=_NVCC_SECONDS).stdout) or UNKNOWN

    def _absolute(self, path: Any) -> str:
        return os.path.normpath(os.path.join(self._folder, as_text(path)))

    def _test(self, name: str, path: Any) -> bool:
        self.listed.add(self._absolute(path))
        return bool(getattr(os.path, name)(self._absolute(path)))

    def _glob(self, pattern: Any, recursive: bool = False) -> list[str]:
        pattern, root = os.path.normpath(as_text(pattern).replace(f"{self._folder}/", "")), self._inquiry.root
        start = Path(self._absolute(os.path.dirname(re.split(r"[*?[]", pattern)[0])))
        if not start.is_relative_to(root) or pattern.count("**") > 1:
            raise ValueError
        found = glob.iglob(pattern, root_dir=self._folder, recursive=recursive)
        paths = sorted(map(self._absolute, itertools.islice(found, _MOST_MATCHES)))
        self.listed.update([str(start), *map(os.path.dirname, paths)])
        return paths

    def _setuptools(self, name: Any = "", sources: Any = (), *_: Any, **named: Any) -> Any:
        extra = named.get("extra_compile_args", [])
        words = [*_prefixed("-I", named.get("include_dirs")), *_prefixed("-U", named.get("undef_macros"))]
        for macro in _each(named.get("define_macros")):
            is_known = isinstance(macro, tuple | list) and len(macro) == 2 and UNKNOWN not in macro
            words.append(f"-D{macro[0]}{'' if macro[1] is None else f'={macro[1]}'}" if is_known else UNKNOWN)
        words += [*self._torch.common, *_each(extra.get("nvcc") if isinstance(extra, dict) else extra)]
        self._add(name, _each(sources), words, is_shell=False)
        return UNKNOWN

    def _just_in_time(self, is_inline: bool, name: Any = "", *given: Any, **named: Any) -> Any:
        order = ["cpp_sources", "cuda_sources"] if is_inline else ["sources", "extra_cflags", "extra_cuda_cflags"]
        named |= zip(order, given, strict=False)
        words = [*_prefixed("-I", named.get("extra_include_paths")), *self._torch.common]
        sources = _each(named.get("cuda_sources" if is_inline else "sources"))
        if is_inline:
            sources = [path for each in sources if isinstance(each, str) for path in each.split("\0")[1::2]]
            words += (f"-include={each}" for each in _INLINE_HEADERS if named.get("no_implicit_headers") is not True)
        self._add(name, sources, [*words, *_each(named.get("extra_cuda_cflags"))], is_shell=True)
        return UNKNOWN

    def _add(self, name: Any, sources: list[Any], given: list[Any], is_shell: bool) -> None:
        doubt, words = self.doubt, []
        for each in given:
            if not isinstance(each, str | PurePosixPath) or "\0" in str(each):
                doubt = doubt or "some of its flags are known only when it runs"
                continue
            if isinstance(each, Unsure):
                doubt = doubt or "some of its flags depend on what it finds when it runs"
            # Only `load` leaves its flags to the shell, but people write "-gencode arch=…" as one in any case.
            is_split = (is_shell and not str(each).startswith("-I")) or re.match(r"--?[a-z-]+ ", str(each))
            words += shlex.split(str(each)) if is_split else [str(each)]
        module = name.rpartition(".")[2] if isinstance(name, str) else "extension"
        words += [f"-DTORCH_EXTENSION_NAME={module}", "-DTORCH_API_INCLUDE_EXTENSION_H", *self._torch.includes]
        if not any(re.match("--?std", each) for each in words):
            words.append(self._torch.standard)
        if not any(re.match("--?(?:arch|gencode|generate-code|gpu-arch)", each) for each in words):
            targets = re.findall(r"(\d+)\.(\d[af]?)", str(self._env.get("TORCH_CUDA_ARCH_LIST", "")))
            words += (f"-gencode=arch=compute_{each},code=sm_{each}" for each in map("".join, targets))
        files = [Path(self._source(each)) for each in sources if isinstance(each, str | PurePosixPath)]
        entries = [CompileCommand(each, self._folder, "nvcc", tuple(words)) for each in files if each.suffix == ".cu"]
        entries = [*map(_for_the_named_target, entries)] if self.doubt == _PATCHED else entries
        self.extensions += [Extension(entries, doubt)] if entries else []

    def _source(self, path: Any) -> str:
        """A script may be meant to run in a folder above its own."""
        folders = (each for each in (self._folder, *self._folder.parents) if each.is_relative_to(self._inquiry.root))
        return next(filter(os.path.isfile, (os.path.normpath(each / path) for each in folders)), self._absolute(path))


def _for_the_named_target(entry: CompileCommand) -> CompileCommand:
    """The usual reason to change torch's builder, which has one set of targets for all files."""
    if not (named := re.search(r"_sm(\d{2,3})$", entry.file.stem)):
        return entry
    suffix = r"\3" if int(named[1]) >= 90 else ""
    words = (re.sub(r"\b(compute|sm)_(\d+)([af]?)\b", rf"\1_{named[1]}{suffix}", each) for each in entry.words)
    return replace(entry, words=tuple(words))


def _version(text: Any) -> tuple[int, ...]:
    return (*map(int, as_text(text).partition("+")[0].split(".")[:3]), 0, 0)[:3]


def _each(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _prefixed(option: str, values: Any) -> Iterator[Any]:
    for each in _each(values):
        yield f"{option}{each}" if isinstance(each, str | PurePosixPath) else UNKNOWN


def _product(*lists: Any) -> list[tuple[Any, ...]]:
    if math.prod(map(len, lists)) > MAX_LENGTH:
        raise TooIntricate
    return list(itertools.product(*lists))
