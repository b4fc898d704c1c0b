# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools.
# The static checks, one function for each language.

# sources [PATHSPEC…] lists the project's files, new ones included.
sources() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" | while read -r -d '' file; do
    [ ! -f "$file" ] || printf '%s\n' "$file"
  done
}

lint_rust() {
  cargo fmt --check
  cargo clippy --locked --all-targets -- -D warnings
}

lint_shell() {
  from_debian shellcheck
  # shellcheck disable=SC2016 # The program is awk's.
  sources | xargs -d '\n' awk 'FILENAME ~ /\.sh$/ || /^#!.*[\/ ](ba)?sh$|^# shellcheck / { print FILENAME } { nextfile }' |
    xargs -d '\n' shellcheck --external-sources
}

lint_python() {
  local venv=$tools/python pins=scripts/lint/requirements.txt
  if ! cmp -s "$pins" "$venv/installed.txt" || ! "$venv/bin/python" -c '' 2>/dev/null; then
    say "Installing ruff and mypy in $venv."
    python3 -c 'import ensurepip' 2>/dev/null || from_debian python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --requirement "$pins"
    cp "$pins" "$venv/installed.txt"
  fi
  sources '*.py' | xargs -d '\n' "$venv/bin/ruff" check --quiet --no-cache
  # One at a time: these are programs, and two may share a name.
  sources '*.py' ':!tests' | xargs -d '\n' -n 1 "$venv/bin/mypy" --strict --no-error-summary --cache-dir "$tools/mypy"
}

lint_typescript() {
  local modules=scripts/lint/node_modules
  if ! cmp -s scripts/lint/package-lock.json $modules/.installed-lock.json; then
    say "Installing tsc and oxlint."
    npm ci --prefix scripts/lint --ignore-scripts --no-audit --no-fund --loglevel error >&2
    cp scripts/lint/package-lock.json $modules/.installed-lock.json
  fi
  $modules/.bin/tsc --project scripts/lint
  $modules/.bin/tsc --project scripts/lint/tsconfig.web.json
  sources '*.ts' '*.js' '*.mjs' | xargs -d '\n' $modules/.bin/oxlint --deny-warnings --deny suspicious
}

lint_workflows() {
  if ! from_conda actionlint; then
    lacking actionlint "Install it, or micromamba, which can fetch it."
    return
  fi
  sources .github/workflows | xargs -d '\n' actionlint
}

lint_nix() {
  if ! from_conda statix || ! from_conda deadnix; then
    lacking "statix and deadnix" "Install both, or micromamba, which can fetch them."
    return
  fi
  sources '*.nix' | xargs -d '\n' -n 1 statix check
  sources '*.nix' | xargs -d '\n' deadnix --fail
  # Parsing also finds undefined variables.
  sources '*.nix' | xargs -d '\n' nix-instantiate --store dummy:// --parse >/dev/null
}
