"""Several tasks of one launcher."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT, program
from tests.tune.helpers import SCALE, edited, write
from warplens.commands.tune_devices import chosen_gpu
from warplens.devices import Device
from warplens.tune.shares import ALONE, Share, share_of
from warplens.tune.store import read_store

BATCH = {"SLURM_PROCID": "0", "SLURM_NTASKS": "8", "SLURM_LOCALID": "0"}


@pytest.mark.parametrize(
    ("env", "share"),
    [
        ({}, ALONE),
        (BATCH, ALONE),
        ({"RANK": "1", "WORLD_SIZE": "2"}, ALONE),
        ({"PMI_RANK": "2", "PMI_SIZE": "2"}, ALONE),
        (BATCH | {"SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "8", "SLURM_LOCALID": "1"}, Share(5, 8, 1)),
        (BATCH | {"PMI_RANK": "6", "PMI_SIZE": "8", "MPI_LOCALRANKID": "2"}, Share(6, 8, 2)),
        ({"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_RANK": "1"}, Share(3, 4, 1)),
    ],
)
def test_the_share_is_read_from_the_launchers_variables(env, share):
    assert share_of(env) == share


def test_each_task_of_a_machine_has_a_gpu_of_its_own():
    gpus = [Device(name, "nvidia", uuid=str(n)) for n, name in enumerate(["NVIDIA T4", "NVIDIA H100", "NVIDIA H100"])]
    assert [chosen_gpu(gpus, None, n).uuid for n in range(4)] == list("0120")
    assert [chosen_gpu(gpus, "h100", n).uuid for n in range(2)] == list("12")


TASK = """\
    import sys
    import pytest
    from tests.tune.stand_in import stand_in
    from warplens.cli.main import main
    stand_in(pytest.MonkeyPatch(), lambda trial: 1.0)
    import os; sys.stdout = open(f"report{os.environ['PMI_RANK']}.json", "w")
    sys.exit(main(["tune", "k.cu", "--header", "best.h", "--format", "json"]))
"""


def test_under_mpiexec_each_row_is_tuned_once_and_the_store_has_all(tmp_path, monkeypatch):
    write(tmp_path, edited(SCALE, "128, 256", "128", "4096", "64, 128"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [program("mpiexec.gforker"), "-n", "3", sys.executable, write(tmp_path, TASK, "task.py")]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    reports = [json.loads((tmp_path / f"report{n}.json").read_text()) for n in range(3)]
    assert [[row["size"]["n"] for row in each["rows"]] for each in reports] == [[64], [128], []]
    assert all(each["ok"] for each in reports) and reports[2]["notes"] == ["task 3 of 3 took 0 of 2 row(s)"]
    assert len(read_store(tmp_path / "warplens.tuned.json")) == 2
    assert (tmp_path / "best.h").read_text().count("constexpr auto BLOCK") == 2
