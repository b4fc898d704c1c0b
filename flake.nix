{
  description = "Evie, a personal assistant for a home server";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      forEachSystem =
        make: lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: make nixpkgs.legacyPackages.${system});
      packagesFor = pkgs: rec {
        evie-pi = pkgs.callPackage ./nix/pi.nix { };
        evie = pkgs.callPackage ./nix/evie.nix { inherit evie-pi; };
      };
    in
    {
      packages = forEachSystem (pkgs: packagesFor pkgs // { default = (packagesFor pkgs).evie; });

      overlays.default = final: _prev: packagesFor final;

      devShells = forEachSystem (pkgs: {
        default = pkgs.callPackage ./nix/shell.nix { };
      });

      nixosModules.default =
        { pkgs, ... }:
        {
          imports = [ ./nix/module.nix ];
          # Built with this flake's nixpkgs, since the system's Rust may be too old.
          services.evie.package = lib.mkDefault self.packages.${pkgs.stdenv.hostPlatform.system}.evie;
        };

      checks = forEachSystem (pkgs: {
        vm = pkgs.testers.runNixOSTest (import ./nix/vm-test.nix self.nixosModules.default);
      });
    };
}
