"""From PTX on: ptxas, nvdisasm and cuobjdump."""

import os
from pathlib import Path

from warplens.encoding import to_bytes, to_text
from warplens.process import Cancel, scratch_folder
from warplens.toolchain.compile import nvcc_words, run_step
from warplens.toolchain.steps import STEM, Plan, Refused, plan
from warplens.toolchain.unit import Assembled, Unit


def ptxas_plan(unit: Unit) -> Plan:
    words = [f"-arch={unit.machine or unit.target}", "-lineinfo", *nvcc_words(unit.flags), "-Xptxas=-v"]
    return plan(unit.nvcc, ["-cubin", *words, f"{STEM}.ptx", "-o", f"{STEM}.out"])


def _command(steps: Plan, index: int, scratch: Path) -> list[str]:
    words = steps.command(index, scratch)
    return [
        word.replace(f"{STEM}.ptx", f"{scratch}/input.ptx").replace(f"{STEM}.out", f"{scratch}/output")
        for word in words
    ]


def assemble(ptx: str, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> Assembled:
    with scratch_folder() as scratch:
        (scratch / "input.ptx").write_bytes(to_bytes(ptx))
        command = _command(steps, 0, scratch)
        done = run_step(command, unit, steps, scratch, cancel, low_priority)
        # Only when it must be: relocatable code gets other register counts, and no check of its shared memory.
        if done.status and b"Unresolved extern" in done.stderr:
            command.append("--compile-only")
            done = run_step(command, unit, steps, scratch, cancel, low_priority)
        cubin = None if done.status else (scratch / "output").read_bytes()
    log = to_text(done.stdout + done.stderr).replace(f"{scratch}/", "")
    return Assembled(cubin, log, "--compile-only" in command)


def disassemble(cubin: bytes, nvdisasm: str, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> str:
    with scratch_folder() as scratch:
        (scratch / "input.cubin").write_bytes(cubin)
        command = [nvdisasm, "--print-code", "--print-line-info-inline", "--print-line-info-ptx"]
        return _output([*command, str(scratch / "input.cubin")], unit, steps, scratch, cancel, low_priority)


def fatbin_plan(unit: Unit) -> Plan:
    virtual = str(unit.target).replace("sm_", "compute_")
    code = f"-gencode=arch={virtual},code=[{virtual},{unit.machine or unit.target}]"
    return plan(unit.nvcc, ["-fatbin", code, *nvcc_words(unit.flags), f"{STEM}.ptx", "-o", f"{STEM}.out"])


def dump(ptx: str, kind: str, cuobjdump: str, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> str:
    """What `cuobjdump --dump-ptx` or `--dump-sass` prints for a build of this PTX."""
    with scratch_folder() as scratch:
        (scratch / "input.ptx").write_bytes(to_bytes(ptx))
        for index, command in enumerate(steps.commands):
            if os.path.basename(command[0]) != "rm":
                _output(_command(steps, index, scratch), unit, steps, scratch, cancel, low_priority)
        return _output(
            [cuobjdump, f"--dump-{kind}", str(scratch / "output")], unit, steps, scratch, cancel, low_priority
        )


def _output(command: list[str], unit: Unit, steps: Plan, scratch: Path, cancel: Cancel, low_priority: bool) -> str:
    done = run_step(command, unit, steps, scratch, cancel, low_priority)
    if done.status:
        said = " ".join(to_text(done.stderr or done.stdout).split())[:500]
        raise Refused(f"{os.path.basename(command[0])} failed: {said}")
    return to_text(done.stdout)
