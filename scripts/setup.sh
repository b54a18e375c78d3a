# Sourced by ./run, ./test and .ci/run, with $root set to the repository.

# setup [EXTRA...]: make .venv hold the project and these extras, and put it first on the path.
# Each is installed once, and again when pyproject.toml changes. Progress goes to standard error.
setup() {
    local venv="$root/.venv" part missing=()
    # bin/activate is written last, so a .venv that was left half made is made again.
    if [[ ! -x $venv/bin/python || ! -f $venv/bin/activate ]]; then
        local python="${PYTHON:-python3}"
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "Leastwise needs Python 3.11 or later. Install it, or name it: PYTHON=python3.12 $0" >&2
            exit 1
        fi
        echo "Creating $venv" >&2
        "$python" -m venv --clear "$venv" >&2
    fi
    for part in project "$@"; do
        cmp -s "$root/pyproject.toml" "$venv/installed-$part" || missing+=("$part")
    done
    if ((${#missing[@]})); then
        local extras
        extras=$(IFS=,; echo "${*:+[$*]}")
        echo "Installing leastwise$extras, which takes a minute or two" >&2
        # A .venv made by uv has no pip.
        [[ -x $venv/bin/pip || -x $venv/bin/pip3 ]] || "$venv/bin/python" -m ensurepip >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root$extras" >&2 </dev/null
        for part in "${missing[@]}"; do
            cp "$root/pyproject.toml" "$venv/installed-$part"
        done
    fi
    export PATH="$venv/bin:$PATH"
}
