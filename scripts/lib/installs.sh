# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools.
# Installs Evie in each way that Cargo offers, under the directory named in EVIE_TEST_INSTALLS.

# install_as WAY ARGUMENT…
install_as() {
  cargo install --quiet --locked --debug --force --root "$EVIE_TEST_INSTALLS/$1" "${@:2}"
}

prepare_installs() {
  say "Installing Evie from the path, from git and from its package."
  export EVIE_TEST_INSTALLS=$tools/installs
  rm -rf "$EVIE_TEST_INSTALLS" && mkdir -p "$EVIE_TEST_INSTALLS/crate"
  (
    # Not the checkout's target directory, whose binary the other tests run.
    export CARGO_TARGET_DIR=$tools/install-target CARGO_INCREMENTAL=0
    install_as path --path .

    # A repository of the files as they are now, committed or not.
    local snapshot=(git --git-dir "$EVIE_TEST_INSTALLS/evie.git" --work-tree . -c user.name=test -c user.email=test@localhost)
    git init --quiet --bare "$EVIE_TEST_INSTALLS/evie.git"
    "${snapshot[@]}" add --all
    "${snapshot[@]}" commit --quiet --no-verify --no-gpg-sign --message snapshot
    install_as git --git "file://$EVIE_TEST_INSTALLS/evie.git" evie

    cargo package --quiet --locked --allow-dirty --no-verify
    # A package's files all have one old time, which would let Cargo keep a stale build.
    tar -xzmf "$CARGO_TARGET_DIR"/package/evie-*.crate -C "$EVIE_TEST_INSTALLS/crate" --strip-components 1
    install_as package --path "$EVIE_TEST_INSTALLS/crate"

    # Only the dependencies are worth keeping.
    cargo clean --quiet --package evie
    rm -r "$CARGO_TARGET_DIR/package"
  )
}
