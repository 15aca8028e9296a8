#!/usr/bin/env bash
# What the language server's tests need: a real Neovim.
set -euo pipefail

tools="${WARPLENS_TEST_TOOLS:-$PWD/.tools}"
if [ ! -x "$tools/nvim/bin/nvim" ]; then
    micromamba create -y -q -p "$tools/nvim" -c conda-forge 'nvim>=0.11'
fi
