#!/usr/bin/env bash
# What the tests of the VS Code extension need: its npm packages, Chromium, and VS Code itself as code-server.
set -euo pipefail

packages=(chromium fonts-dejavu-core iproute2)
dpkg -s "${packages[@]}" >/dev/null 2>&1 ||
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null

home="${WARPLENS_TEST_TOOLS:-$PWD/.tools}/code-server"
[ -x "$home/bin/code-server" ] || micromamba create -y -q -p "$home" -c conda-forge code-server=4.114.0 >/dev/null

cd vscode-client
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --no-audit --no-fund
