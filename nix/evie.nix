{
  lib,
  rustPlatform,
  makeBinaryWrapper,
  bash,
  evie-pi,
}:
let
  inherit (lib.importTOML ../Cargo.toml) package;
in
rustPlatform.buildRustPackage {
  pname = package.name;
  inherit (package) version;

  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions [
      ../Cargo.toml
      ../Cargo.lock
      ../askama.toml
      ../build.rs
      # The manual is built in.
      ../README.md
      ../docs
      ../src
      # Cargo refuses a manifest whose targets are absent.
      (lib.fileset.maybeMissing ../benches)
      (lib.fileset.maybeMissing ../examples)
    ];
  };
  cargoLock.lockFile = ../Cargo.lock;

  # The tests need /usr/bin/env and a Docker engine. The flake's VM test covers this package.
  doCheck = false;

  nativeBuildInputs = [ makeBinaryWrapper ];
  postInstall = ''
    wrapProgram $out/bin/evie --prefix PATH : ${evie-pi}/bin --suffix PATH : ${lib.makeBinPath [ bash ]}
  '';

  meta = {
    inherit (package) description;
    mainProgram = "evie";
    platforms = lib.platforms.linux;
  };
}
