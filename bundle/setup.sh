# Sourced by the run scripts: makes the virtual environment $VENV if need be, installs the project with the extras
# $EXTRAS there, and puts it on PATH.
ROOT=$(cd "$(dirname "$0")/.." && pwd)
VENV=${VENV:-$ROOT/.venv}
STAMP="$VENV/installed$EXTRAS-$(cat "$ROOT/requirements.txt" "$ROOT/setup.cfg" | cksum | cut -d' ' -f1)"
if [ ! -e "$STAMP" ]; then
    echo "Installing into $VENV; this happens once." >&2
    python3 -m venv "$VENV"
    "$VENV/bin/pip" install --quiet torch==2.13.0 --editable "$ROOT$EXTRAS"
    touch "$STAMP"
fi
PATH="$VENV/bin:$PATH"
