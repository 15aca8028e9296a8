"""Collectives on the world and on teams split from it. These are ordinary tests: `mpiexec -n 4 pytest` runs them too.

To see a failure, change `100 * team.rank` in test_alltoall to `100 * (team.rank % 2)`.
"""

import numpy as np
import pytest
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


@pytest.fixture(params=["world", "evens_and_odds"])
def team(request):
    colour = 0 if request.param == "world" else WORLD.rank % 2
    split = WORLD.Split(colour, WORLD.rank)
    yield split
    split.Free()


def test_all_reduce(team):
    total = np.full(4, -1)
    team.Allreduce(np.arange(4) + 10 * team.rank, total)
    assert total.tolist() == [sum(place + 10 * rank for rank in range(team.size)) for place in range(4)]


def test_broadcast_from_the_last_rank(team):
    root = team.size - 1
    data = np.arange(4) + 10 * root if team.rank == root else np.full(4, -1)
    team.Bcast(data, root)
    assert data.tolist() == [place + 10 * root for place in range(4)]


def test_alltoall(team):
    received = np.full(team.size, -1)
    team.Alltoall(100 * team.rank + np.arange(team.size), received)
    assert received.tolist() == [100 * sender + team.rank for sender in range(team.size)]


@pytest.mark.skipif(WORLD.size < 2, reason="a ring needs two ranks")
def test_ring():
    left, right = (WORLD.rank - 1) % WORLD.size, (WORLD.rank + 1) % WORLD.size
    assert WORLD.sendrecv(WORLD.rank, dest=right, source=left) == left
