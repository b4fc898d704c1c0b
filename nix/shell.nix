{ mkShell, pkgs }:
mkShell {
  packages = with pkgs; [
    cargo
    clippy
    curl
    deadnix
    git
    jq
    libheif
    mosquitto
    nodejs_24
    poppler-utils
    python3
    ripgrep
    rustc
    rustfmt
    shellcheck
    statix
  ];
}
