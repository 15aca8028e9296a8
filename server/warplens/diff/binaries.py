"""The kernels of a built file: PTX, a cubin, or whatever cuobjdump can take those from."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from warplens.analysis.artifacts import in_parallel
from warplens.code.instructions import Origin
from warplens.code.ptx import Module, read_ptx
from warplens.code.resources import Resources
from warplens.code.sass import read_sass
from warplens.code.targets import Target, parse_target
from warplens.diff.cubin import BadCubin
from warplens.diff.kernel import MachineCode, SideKernel
from warplens.diff.layout import BadPtx, in_nvccs_layout
from warplens.diff.linking import exports
from warplens.encoding import to_text
from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.process import run, scratch_folder
from warplens.project.cache import DiskCache, key_of
from warplens.project.stamps import read_limited, stamp
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.locate import MissingTool, Nvcc, find_tool
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Compiled, Unit

MAX_IMAGE_BYTES = 512 << 20
"""Of one PTX file or cubin."""
_SECONDS = 1800
_CUDA_MACHINE = 190
_TARGET = lazy_pattern(r"^\s*\.target\s+(sm_\w+)", re.MULTILINE)


class BuiltFiles(Struct, frozen=True):
    nvcc: Nvcc | None
    """Its ptxas gives the figures of bare PTX."""
    targets: tuple[Target, ...]
    """None of them means all."""
    builder: Builder
    disk: DiskCache | None
    job: Job

    def kernels(self, path: Path, shown: str) -> list[SideKernel]:
        """Raises UserError."""
        try:
            found = self._kernels(path)
        except OSError as error:
            raise UserError(f"{shown} can't be read: {error.strerror}") from None
        except MissingTool as problem:
            raise UserError(str(problem)) from None
        except (BadCubin, BadPtx, Refused) as problem:
            raise UserError(f"{shown} {problem}") from None
        if not found:
            raise UserError(
                f"{shown} holds no device code" + f" for {', '.join(map(str, self.targets))}" * bool(self.targets)
            )
        return found

    def _kernels(self, path: Path) -> list[SideKernel]:
        images = [(name, data) for name, data in self._images(path) if self._may_be_wanted(name)]
        cubins = in_parallel(self._cubin, [data for name, data in images if name.endswith("cubin")], self.builder.jobs)
        modules = [_read_ptx(data, path) for name, data in images if name.endswith("ptx")]
        place, kernels = Origin(str(path), 1), list[SideKernel]()
        blank = SideKernel("", path, place, None, Target(0), None, None, None, knows_spills=False)
        for target, machine in cubins:
            cubin, like = machine.cubin, replace(blank, target=target, machine=machine)
            # An object holds its PTX beside the machine code that was made of it.
            fitting = (
                each
                for each in modules
                if each[0] == target and {*cubin.entries} == {f.symbol for f in each[1].entries}
            )
            if ptx := next(fitting, None):
                modules.remove(ptx)
                like = replace(like, module=ptx[1])
            kernels += (_placed(replace(like, symbol=name, resources=cubin.resources(name))) for name in cubin.entries)
            kernels += exports(like) if cubin.is_relocatable else ()
        for target, module, text in modules:
            own, resources = (None, {}) if cubins else self._assembled(text, target, path)
            like = replace(blank, target=target, module=module, machine=own, knows_spills=True)
            kernels += (
                _placed(replace(like, symbol=each.symbol, resources=resources.get(each.symbol)))
                for each in module.entries
            )
            kernels += exports(like)
        return [each for each in kernels if not self.targets or each.target in self.targets]

    def _may_be_wanted(self, name: str) -> bool:
        found = re.search(r"\.(sm_\w+)\.\w+\Z", name)
        return not found or not self.targets or parse_target(found[1]) in self.targets

    def _images(self, path: Path) -> Iterator[tuple[str, bytes]]:
        start = read_limited(path, 1 << 16)
        if start.startswith(b"\x7fELF") and len(start) > 20 and struct.unpack_from("<H", start, 18)[0] == _CUDA_MACHINE:
            yield "cubin", _whole(path)
        elif b"\0" not in start.rstrip(b"\0") and not start.startswith(b"!<"):
            data = b"\n".join(_whole(path).removeprefix(b"\xef\xbb\xbf").splitlines())
            if re.search(rb"^\s*\.version\s", data, re.MULTILINE):
                yield "ptx", data
        else:
            with scratch_folder() as scratch:
                (scratch / "input").symlink_to(path)
                said = self._run(["cuobjdump", "--extract-elf", "all", "--extract-ptx", "all", "input"], scratch)
                names = sorted(set(os.listdir(scratch)) - {"input"}, key=lambda name: (len(name), name))
                if (
                    not names
                    and "does not contain device code" not in said
                    and "Invalid fatbin" not in said
                    and "fatal" in said
                ):
                    raise Refused(f"can't be read: {said}")
                if "nvvm" in self._run(["cuobjdump", "input"], scratch).lower() and not names:
                    raise Refused("holds only code for link-time optimisation; compare the linked programs")
                yield from ((name, _whole(scratch / name)) for name in names)

    def _cubin(self, image: bytes) -> tuple[Target, MachineCode]:
        cubin = MachineCode(image, None, None).cubin
        tool = find_tool("nvdisasm", self._toolkit)
        key = key_of("listing", tool, repr(stamp(tool)), image)
        if (listing := self.disk and to_text(self.disk.get(key) or b"")) in (None, ""):
            with scratch_folder() as scratch:
                (scratch / "input").write_bytes(image)
                listing = self._run(["nvdisasm", "--print-code", "input"], scratch, must_succeed=True)
            if self.disk:
                self.disk.put(key, listing.encode(errors="surrogateescape"))
        assert isinstance(listing, str)
        named = _TARGET.search(listing) or re.search(r"EF_CUDA_SM([0-9]+)", listing)
        if not named or not (target := parse_target(f"sm_{named[1].removeprefix('sm_')}")):
            raise BadCubin("is a cubin that names no target")
        sass = read_sass(listing, Module({}))
        if unread := [name for name in cubin.entries if name not in sass.functions]:
            raise BadCubin(f"has a kernel whose instructions can't be read: {unread[0]}")
        machine = MachineCode(image, sass, cubin.assembler or None)
        vars(machine)["cubin"] = cubin
        return target, machine

    def _assembled(self, text: str, target: Target, path: Path) -> tuple[MachineCode | None, dict[str, Resources]]:
        """PTX that is newer than our ptxas has no figures."""
        with suppress(Refused, MissingTool):
            if self.nvcc:
                unit, compiled = (
                    Unit(self.nvcc, path, "", "", (), target, _SECONDS),
                    Compiled(str(path.parent), text, "", {}, {}),
                )
                if cubin := (made := self.builder.assemble(unit, compiled, self.job)).cubin:
                    return MachineCode(
                        cubin, self.builder.disassemble(unit, compiled, cubin, self.job), self.nvcc
                    ), made.resources
        return None, {}

    @property
    def _toolkit(self) -> str:
        return os.path.dirname(os.path.realpath(self.nvcc.path)) if self.nvcc else ""

    def _run(self, command: list[str], folder: Path, must_succeed: bool = False) -> str:
        tool = find_tool(command[0], self._toolkit)
        done = run([tool, *command[1:]], cwd=folder, timeout=_SECONDS, cancel=self.job.cancel)
        if done.timed_out or done.status < 0 or (done.status and (must_succeed or len(os.listdir(folder)) > 1)):
            said = " ".join(to_text(done.stderr).split())[:500] or f"{command[0]} ended with {done.status}"
            raise Refused(f"can't be read: {said}")
        return to_text(done.stdout) if must_succeed else " ".join(to_text(done.stderr + done.stdout).split())


def _whole(path: Path) -> bytes:
    if len(data := read_limited(path, MAX_IMAGE_BYTES)) > MAX_IMAGE_BYTES:
        raise Refused(f"holds code that is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB")
    return data


def _read_ptx(data: bytes, path: Path) -> tuple[Target, Module, str]:
    text = in_nvccs_layout(to_text(data.rstrip(b"\0")))
    if not (named := _TARGET.search(text)) or not (target := parse_target(named[1])):
        raise BadPtx("is PTX that names no target")
    return target, read_ptx(text, str(path.parent)), text


def _placed(kernel: SideKernel) -> SideKernel:
    return replace(kernel, place=kernel.ptx.defined_at) if kernel.ptx and kernel.ptx.defined_at else kernel
