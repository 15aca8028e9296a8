#!/usr/bin/env bash
# What the tests of launchers and runners need: MPICH, Open MPI with oshrun, Slurm, torch, CTest, cargo and gdb.
set -euo pipefail

packages=(openmpi-bin libopenmpi-dev slurmctld slurmd slurm-client munge openssh-server iproute2 cmake gdb gcc)
command -v cargo >/dev/null || [ -x "$HOME/.cargo/bin/cargo" ] || packages+=(cargo)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    # The tests start daemons of their own, so the packages must start none.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        printf '#!/bin/sh\nexit 101\n' >$policy
        chmod +x $policy
        trap 'rm -f $policy' EXIT
    fi
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi

if ! python -c 'import importlib.metadata as m; m.version("torch"); m.version("mpich")' 2>/dev/null; then
    # The tests need only gloo. Where pip can see a CPU build, that spares gigabytes of CUDA libraries.
    pip install -q mpich 'torch==2.13.0+cpu' || pip install -q mpich 'torch==2.13.0'
fi
