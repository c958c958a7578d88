#!/bin/sh
# Install MONAI Label in its own environment (6 GB), and drive it over HTTP: sh tests/monai_label/run.sh
set -eu
ROOT=$(cd "$(dirname "$0")/../.." && pwd)
. "$ROOT/bundle/setup.sh"
export MONAI_LABEL_VENV="${MONAI_LABEL_VENV:-$ROOT/.venv-label}"
make_venv "$MONAI_LABEL_VENV"
if [ ! -x "$MONAI_LABEL_VENV/bin/monailabel" ]; then
    "$MONAI_LABEL_VENV/bin/pip" install --quiet --requirement "$ROOT/bundle/monai_label_requirements.txt"
    "$MONAI_LABEL_VENV/bin/pip" install --quiet --no-deps 'monailabel>=0.8.5' 'pydicom-seg>=0.4.1'
fi
exec sh "$ROOT/tests/run.sh" tests/monai_label "$@"
