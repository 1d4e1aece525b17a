#!/usr/bin/env bash
# Installs the other tools beside this script. PyTorch comes from conda-forge, whose build has no GPU libraries.
set -euo pipefail
cd "$(dirname "$0")"

[ -x .python/bin/python ] || micromamba create -y -q -p "$PWD/.python" -c conda-forge python=3.12 pytorch-cpu pip
.python/bin/python -m pip install -q -r requirements.txt
npm ci --omit=optional --ignore-scripts
