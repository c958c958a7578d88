# Sourced by the run scripts, which set $ROOT to the checkout.

suitable() {
    "$1" -c "import sys; sys.exit(sys.version_info < (${WANTED%.*}, ${WANTED#*.}))" 2>/dev/null
}

# Make the virtual environment $1, unless it is there and its Python is new enough.
make_venv() {
    WANTED=$(cat "$ROOT/.python-version")
    suitable "$1/bin/python" && return
    for python in "python$WANTED" python3 python3.15 python; do
        if suitable "$python"; then
            if [ -e "$1/pyvenv.cfg" ]; then "$python" -m venv --clear "$1"; else "$python" -m venv "$1"; fi
            return
        fi
    done
    echo "error: this needs Python $WANTED or later on PATH, as python3 or python$WANTED." >&2
    exit 1
}

# Install the project with the extras $1 into $VENV if need be, and put that on PATH.
set_up() {
    VENV=${VENV:-$ROOT/.venv}
    stamp="$VENV/installed$1-$(cat "$ROOT/requirements.txt" "$ROOT/setup.cfg" | cksum | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        make_venv "$VENV"
        echo "Installing into $VENV; this happens once." >&2
        "$VENV/bin/pip" install --quiet --editable "$ROOT$1"
        touch "$stamp"
    fi
    PATH="$(cd "$VENV" && pwd)/bin:$PATH"
}
