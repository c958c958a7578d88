#!/bin/sh
# Set up, then grade scans: sh bundle/run.sh [--input SCAN] [--output_dir OUT]
set -eu
EXTRAS=
. "$(dirname "$0")/setup.sh"
exec covid-ct inference "$@"
