"""The libraries whose collectives are tested, behind one interface. Buffers hold 32-bit integers."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Protocol

from .mailbox import Message


class Backend(Protocol):
    rank: int
    size: int

    def team(self, teams: list[list[int]]) -> Any:
        """The handle of this rank's team. Every rank calls this with the same teams."""

    def upload(self, array: Any) -> Any: ...

    def download(self, buffer: Any) -> Any: ...

    def call(self, op: str, team: Any, send: Any, receive: Any, root: int) -> Callable[[], object]:
        """An operation, ready to be timed. `root` counts within the team; `broadcast` uses only `receive`."""

    def in_place(self, op: str) -> bool:
        """Whether the operation takes its input from `receive`."""

    def wait(self) -> None:
        """Return once all operations have finished."""

    def close(self) -> None: ...


class Mpi:
    def __init__(self) -> None:
        from mpi4py import MPI

        self._world = MPI.COMM_WORLD
        self.rank: int = self._world.Get_rank()
        self.size: int = self._world.Get_size()

    def team(self, teams: list[list[int]]) -> Any:
        if len(teams[0]) == self.size > 1:
            return self._world
        return self._world.Split(next(number for number, team in enumerate(teams) if self.rank in team), self.rank)

    def upload(self, array: Any) -> Any:
        return array

    def download(self, buffer: Any) -> Any:
        return buffer

    def call(self, op: str, team: Any, send: Any, receive: Any, root: int) -> Callable[[], object]:
        return {
            "all_reduce": lambda: team.Allreduce(send, receive),
            "all_gather": lambda: team.Allgather(send, receive),
            "reduce_scatter": lambda: team.Reduce_scatter_block(send, receive),
            "broadcast": lambda: team.Bcast(receive, root),
            "alltoall": lambda: team.Alltoall(send, receive),
            "barrier": lambda: team.Barrier(),
        }[op]

    def in_place(self, op: str) -> bool:
        return False

    def wait(self) -> None:
        """These operations block."""

    def close(self) -> None:
        """mpi4py finalises at exit."""


class Torch:
    def __init__(self, options: Message) -> None:
        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self._on_gpu = options["backend"] == "nccl"
        if options["share_gpu"]:
            # NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
            os.environ.update(NCCL_HOSTID=f"warplens-rank-{self.rank}", NCCL_IB_DISABLE="1")
        import torch
        import torch.distributed

        self._torch, self._distributed = torch, torch.distributed
        if self._on_gpu:
            if not torch.cuda.is_available():
                raise SystemExit(f"torch {torch.__version__} can't use a GPU here; NCCL needs a CUDA or ROCm build")
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        self._distributed.init_process_group(
            options["backend"],
            store=self._distributed.FileStore(os.path.join(options["scratch"], "store"), self.size),
            rank=self.rank,
            world_size=self.size,
            timeout=timedelta(days=1),
        )

    def team(self, teams: list[list[int]]) -> Any:
        if len(teams[0]) == self.size > 1:
            return self._distributed.group.WORLD
        groups = [(team, self._distributed.new_group(team)) for team in teams]
        return next(group for team, group in groups if self.rank in team)

    def upload(self, array: Any) -> Any:
        return self._torch.from_numpy(array).to("cuda" if self._on_gpu else "cpu")

    def download(self, buffer: Any) -> Any:
        return buffer.cpu().numpy()

    def call(self, op: str, team: Any, send: Any, receive: Any, root: int) -> Callable[[], object]:
        dist = self._distributed
        source = dist.get_process_group_ranks(team)[root]
        gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
        scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
        devices = [self._torch.cuda.current_device()] if self._on_gpu else None
        return {
            "all_reduce": lambda: dist.all_reduce(receive, group=team),
            "all_gather": lambda: gather(receive, send, group=team),
            "reduce_scatter": lambda: scatter(receive, send, group=team),
            "broadcast": lambda: dist.broadcast(receive, source, group=team),
            "alltoall": lambda: dist.all_to_all_single(receive, send, group=team),
            "barrier": lambda: dist.barrier(team, device_ids=devices),
        }[op]

    def in_place(self, op: str) -> bool:
        return op == "all_reduce"

    def wait(self) -> None:
        if self._on_gpu:
            self._torch.cuda.synchronize()

    def close(self) -> None:
        self._distributed.destroy_process_group()
