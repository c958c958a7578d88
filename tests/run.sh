#!/bin/sh
# Set up, then run the tests: sh tests/run.sh [pytest's arguments]
set -eu
EXTRAS='[test]'
. "$(dirname "$0")/../bundle/setup.sh"
cd "$ROOT"
OMP_NUM_THREADS=1 exec pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
