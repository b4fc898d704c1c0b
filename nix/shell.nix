{ mkShell, pkgs }:
mkShell {
  packages = with pkgs; [
    cargo
    clippy
    curl
    deadnix
    git
    jq
    mosquitto
    nodejs_24
    python3
    ripgrep
    rustc
    rustfmt
    shellcheck
    statix
  ];
}
