{ mkShell, pkgs }:
mkShell {
  packages = with pkgs; [
    cargo
    clippy
    curl
    deadnix
    git
    gitea
    jq
    libheif
    mosquitto
    nodejs_24
    openssh
    poppler-utils
    python3
    ripgrep
    rustc
    rustfmt
    shellcheck
    statix
  ];
}
