#!/usr/bin/env bash
# What the tests of checks and projects need: FileCheck, CMake with Ninja, Bear, and an nvcc of the 12 series.
set -euo pipefail
tools=${WARPLENS_TEST_TOOLS:-$PWD/.tools}

packages=(llvm-19-tools cmake make ninja-build bear git g++)
dpkg -s "${packages[@]}" >/dev/null 2>&1 || apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null

if [ ! -x "$tools/cuda-12.9/bin/nvdisasm" ]; then
    micromamba create -q -y -p "$tools/cuda-12.9" -c conda-forge \
        cuda-nvcc-impl=12.9 cuda-cudart-dev=12.9 cuda-cuobjdump=12.9 cuda-nvdisasm=12.9
fi
