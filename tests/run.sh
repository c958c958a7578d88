#!/bin/sh
# Set up, then run the tests: sh tests/run.sh [pytest's arguments]
set -eu
ROOT=$(cd "$(dirname "$0")/.." && pwd)
. "$ROOT/bundle/setup.sh"
set_up '[test]'
cd "$ROOT"
OMP_NUM_THREADS=1 exec pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
