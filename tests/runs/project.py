"""A small project in a temporary folder, and warplens run in it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import FIXTURES, WARPLENS, missing, program

HERE = Path(sys.executable).parent


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.prefix = []
        self.env = {"TEST_MARK": uuid.uuid4().hex, "PATH": f"{HERE}{os.pathsep}{os.environ['PATH']}"}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def copy(self, name):
        shutil.copytree(FIXTURES / "runs" / name, self.folder, dirs_exist_ok=True)

    def suite(self, more="", **keys):
        """Write warplens.toml with one suite. JSON's strings, numbers and lists are TOML's too."""
        keys = {"name": "s", "runner": "command" if "command" in keys else "pytest", "timeout": 60, **keys}
        lines = [f"{key.replace('_', '-')} = {json.dumps(value)}" for key, value in keys.items()]
        self.write("warplens.toml", "\n".join([f"python = {json.dumps(sys.executable)}", "[[suite]]", *lines, more]))

    def line(self, name, text):
        """The number of the one line of a file that holds `text`."""
        (number,) = [n for n, line in enumerate((self.folder / name).read_text().split("\n"), 1) if text in line]
        return number

    @contextmanager
    def start(self, *words):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        process = subprocess.Popen(
            [*self.prefix, WARPLENS, *map(str, words)],
            cwd=self.folder,
            env=inherited | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        with process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *words):
        """Every run also shows that nothing is left running, and that warplens itself did not crash."""
        with self.start(*words) as process:
            out, errors = process.communicate(timeout=400)
        assert "Traceback (most recent call last)" not in errors, errors
        assert self.survivors() == []
        return subprocess.CompletedProcess(words, process.returncode, out, errors)

    def report(self, *words, command="test"):
        done = self.run(command, "--format", "json", *words)
        assert done.returncode in (0, 1), done.stderr
        report = json.loads(done.stdout)
        assert report["ok"] == (done.returncode == 0)
        return report

    def tests(self, *words, command="test"):
        """By name, for a run on one number of ranks."""
        return {test["name"]: test for test in self.report(*words, command=command)["tests"]}

    def only(self, *words):
        (test,) = self.report(*words)["tests"]
        return test

    def survivors(self):
        def marked():
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    # The reaper of a run in our own process lives as long as we do.
                    is_reaper = any(word.endswith("reaper.py") for word in process.cmdline())
                    if process.environ().get("TEST_MARK") == self.env["TEST_MARK"] and not is_reaper:
                        yield process.cmdline()

        wait_for(lambda: not list(marked()), 10)
        return list(marked())

    def compile(self, compiler, name, text, *flags):
        source = self.write(f"{name}.c", text)
        subprocess.run([compiler, "-g", source.name, "-o", name, *flags], cwd=self.folder, check=True)
        return str(self.folder / name)

    def pretend_gpus(self, *capabilities):
        """Put a stand-in for NVIDIA's driver where the loader finds it first."""
        source = Path(__file__).with_name("driver.c").read_text()
        self.compile(program("gcc"), "libcuda.so.1", source, "-shared", "-fPIC")
        self.env.update(LD_LIBRARY_PATH=str(self.folder), STAND_IN_GPUS=" ".join(map(str, capabilities)))


def statuses(tests):
    return {name: test["status"] for name, test in tests.items()}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (held := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return held


@contextmanager
def loopback_network():
    """A command prefix that enters a network with only loopback, for programs that listen on every interface."""
    ip, is_root = program("ip", "/usr/sbin"), os.geteuid() == 0
    command = [
        program("unshare"),
        "-n" if is_root else "-rn",
        "sh",
        "-c",
        f"{ip} link set lo up && echo up && exec cat",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"up\n":
            missing("support for network namespaces")
        yield [program("nsenter"), "-t", str(holder.pid), "-n", *([] if is_root else ["-U", "--preserve-credentials"])]


def open_mpi(name):
    """Debian's Open MPI, which is installed beside the MPICH of our environment."""
    return program(f"{name}.openmpi")
