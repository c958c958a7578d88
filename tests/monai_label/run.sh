#!/bin/sh
# Install MONAI Label in its own environment (6 GB), and drive it over HTTP: sh tests/monai_label/run.sh
set -eu
cd "$(dirname "$0")/../.."
export MONAI_LABEL_VENV="${MONAI_LABEL_VENV:-$PWD/.venv-label}"
if [ ! -x "$MONAI_LABEL_VENV/bin/monailabel" ]; then
    python3 -m venv "$MONAI_LABEL_VENV"
    "$MONAI_LABEL_VENV/bin/pip" install --quiet --requirement bundle/monai_label_requirements.txt
    "$MONAI_LABEL_VENV/bin/pip" install --quiet --no-deps monailabel==0.8.5
fi
exec sh tests/run.sh tests/monai_label "$@"
