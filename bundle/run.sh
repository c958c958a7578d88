#!/bin/sh
# Set up, then grade scans: sh bundle/run.sh [--input SCAN] [--output_dir OUT]
set -eu
ROOT=$(cd "$(dirname "$0")/.." && pwd)
. "$ROOT/bundle/setup.sh"
set_up ''
exec covid-ct inference "$@"
