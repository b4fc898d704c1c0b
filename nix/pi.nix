{ callPackage }:
callPackage ./npm.nix {
  lockFile = ../pi/package-lock.json;
  package = "@earendil-works/pi-coding-agent";
  program = "pi";
  description = "The pi coding agent, in the version that Evie is tested with";
}
