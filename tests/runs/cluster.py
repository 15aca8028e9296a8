"""A login host and two nodes, with real sshd and Slurm, in namespaces of their own.

They share the machine's files, as a cluster shares a home. Each has its own network, name, processes, shared memory and
temporary folder, and no route leads out. A host ends with all its processes when the pipe to its first one closes.
"""

import os
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.runs.project import wait_for
from tests.support import program

ADDRESSES = {"login": "192.0.2.1", "node1": "192.0.2.11", "node2": "192.0.2.12"}
NAMESPACES = ("--net", "--uts", "--mount", "--ipc", "--pid")
ETC = {
    "hosts": "127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for name, address in ADDRESSES.items()),
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "passwd": "root:*:0:0::{folder}:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n",
    "shadow": "",
    "ssh/ssh_config": """
        IdentityFile {folder}/ssh-key
        IdentitiesOnly yes
        UserKnownHostsFile {folder}/known_hosts
        BatchMode yes
        KexAlgorithms curve25519-sha256
    """,
}
SSHD_CONF = """
HostKey {folder}/ssh-key
AuthorizedKeysFile {folder}/ssh-key.pub
StrictModes no
PasswordAuthentication no
SetEnv TMPDIR={folder}/local
"""
SLURM_CONF = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/local
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
MpiDefault=pmi2
SlurmctldDebug=error
SlurmdDebug=error
MailProg=/bin/true
NodeName=node[1-2] CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP
"""


class Host:
    def __init__(self, name, folder, cleanup):
        self.name, self._folder, self._cleanup = name, folder, cleanup
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "TMPDIR": str(folder / "local")}
        steps = [
            ["hostname", name],
            *(
                ["mount", "-t", "tmpfs", "-o", "mode=755", "none", path]
                for path in ("/run", "/dev/shm", self.env["TMPDIR"])
            ),
            *(["mount", "--bind", str(folder / Path(path).name), f"/etc/{path}"] for path in ETC),
            ["mkdir", "/run/sshd"],
            [program("ip", "/usr/sbin"), "link", "set", "lo", "up"],
        ]
        # The shell stays, to reap orphans.
        script = " && ".join([*map(shlex.join, steps), "echo up", "cat", ":"])
        command = [program("unshare"), *NAMESPACES, "--fork", "--mount-proc", "sh", "-c", script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._holder = cleanup.enter_context(subprocess.Popen(command, text=True, **pipes))
        if (said := self._holder.stdout.readline().strip()) != "up":
            pytest.skip(f"namespaces can't be made here: {said}")
        (self._first,) = psutil.Process(self._holder.pid).children()
        self.pid = self._first.pid
        self.prefix = [program("nsenter"), "-t", str(self.pid), *NAMESPACES]

    def run(self, name, *words):
        command = [*self.prefix, program(name, "/usr/sbin"), *map(str, words)]
        return subprocess.run(command, env=os.environ | self.env, stdout=subprocess.PIPE, text=True, check=True).stdout

    def serve(self, name, *words):
        command = [*self.prefix, program(name, "/usr/sbin"), *words]
        self._cleanup.enter_context(subprocess.Popen(command, env=os.environ | self.env, stdin=subprocess.DEVNULL))
        self._cleanup.callback(self._holder.stdin.close)

    def connect(self, device):
        self.run("ip", "address", "add", f"{ADDRESSES[self.name]}/24", "dev", device)
        self.run("ip", "link", "set", device, "up")

    def listens(self, port):
        return bool(self.run("ss", "-Hltn", f"sport = {port}"))

    @contextmanager
    def hiding(self, path):
        self.run("mount", "-t", "tmpfs", "none", path)
        try:
            yield
        finally:
            self.run("umount", "--lazy", path)

    def lose_power(self):
        """The link goes first, so that no peer is told of a closed connection."""
        self.run("ip", "link", "set", "eth0", "down")
        self._first.kill()
        self._holder.wait()

    def processes(self):
        """The command lines of all but its daemons."""
        found = []
        with suppress(OSError):
            ours = os.readlink(f"/proc/{self.pid}/ns/pid")
            for process in psutil.process_iter():
                with suppress(OSError, psutil.Error):
                    if os.readlink(f"/proc/{process.pid}/ns/pid") == ours and process.pid != self.pid:
                        found += [process.cmdline()] * (process.name() not in _DAEMONS and bool(process.cmdline()))
        return found


_DAEMONS = ("cat", "sshd", "munged", "slurmctld", "slurmscriptd", "slurmd")


class Cluster:
    def __init__(self, folder, cleanup):
        self._folder = folder
        for path, text in {**ETC, "sshd_config": SSHD_CONF, "slurm.conf": SLURM_CONF}.items():
            (folder / Path(path).name).write_text(text.format(folder=folder))
        (folder / "local").mkdir()
        self.login, *self.nodes = (Host(name, folder, cleanup) for name in ADDRESSES)
        self.login.run("ip", "link", "add", "eth0", "type", "bridge")
        self.login.connect("eth0")
        for node in self.nodes:
            # Our own view of /proc is the one in which the two hosts have these numbers.
            pair = [node.name, "netns", str(self.login.pid), "type", "veth", "peer", "eth0", "netns", str(node.pid)]
            subprocess.run(
                [*self.login.prefix[:3], "--net", program("ip", "/usr/sbin"), "link", "add", *pair], check=True
            )
            self.login.run("ip", "link", "set", node.name, "master", "eth0", "up")
            node.connect("eth0")
        self._start_ssh()
        self._start_slurm()

    def _start_ssh(self):
        key = self._folder / "ssh-key"
        self.login.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        (self._folder / "known_hosts").write_text(f"node1,node2 {key.with_suffix('.pub').read_text()}")
        for node in self.nodes:
            node.serve("sshd", "-D", "-e", "-o", "LogLevel=ERROR", "-f", self._folder / "sshd_config")
        assert wait_for(lambda: all(node.listens(22) for node in self.nodes))

    def _start_slurm(self):
        folder = self._folder
        (folder / "key").touch(mode=0o600)
        (folder / "key").write_bytes(os.urandom(64))
        files = [f"--{option}-file={folder / option}" for option in ("key", "pid", "seed")]
        self.login.serve("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        assert wait_for((folder / "munge.socket").exists)
        self.login.serve("slurmctld", "-D", "-i")
        assert wait_for(lambda: self.login.listens(6817))
        for node in self.nodes:
            node.serve("slurmd", "-D")
        assert wait_for(lambda: self.login.run("sinfo", "-h", "-o", "%T %D").split() == ["idle", "2"])

    def admit(self, project):
        """Have warplens run on the login host."""
        project.prefix = [*self.login.prefix, "env", "-C", project.folder]
        project.env |= self.login.env | {"WARPLENS_RUN_DIR": str(project.folder.parent / "runs")}

    def jobs(self):
        return self.login.run("squeue", "-h", "-o", "%T").split()

    def leftovers(self):
        def found():
            return [line for host in (self.login, *self.nodes) for line in host.processes()]

        wait_for(lambda: not found(), 30)
        return found()


@contextmanager
def open_cluster():
    if os.geteuid():
        pytest.skip("only root can make the namespaces of a cluster, and start sshd and Slurm in them")
    with ExitStack() as cleanup:
        # A socket's path must be short.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cluster-")))
        folder.chmod(0o755)
        yield Cluster(folder, cleanup)
