{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) mkOption types;
  cfg = config.services.evie;
  service = import ./service.nix cfg;
  toml = pkgs.formats.toml { };

  # A string, because Nix would copy a path into the store, which everybody can read.
  hostPath = types.addCheck (types.strMatching "/[^:%]*") (path: !lib.hasPrefix builtins.storeDir path) // {
    description = "absolute path outside the Nix store, as a string without : or %";
  };

  # Paths in the config are relative to it, so "scripts/brief.py" is in scriptsDir.
  configDir = pkgs.linkFarm "evie-config" (
    {
      "config.toml" = toml.generate "evie.toml" cfg.settings;
    }
    // lib.optionalAttrs (cfg.scriptsDir != null) { scripts = "${cfg.scriptsDir}"; }
  );
  environment = {
    EVIE_CONFIG = "${configDir}/config.toml";
    # Where a new installation offers its first link. With a token or a web address, it has no effect.
    EVIE_SETUP_LISTEN = "0.0.0.0:7463";
    HOME = "${service.settings.state_dir}/home";
    LANG = "C.UTF-8";
    # NixOS gives this only to declared units. Without it, what `sudo evie` starts takes any TZ for UTC.
    TZDIR = "/etc/zoneinfo";
  }
  // lib.optionalAttrs (cfg.settings.http.terminal or false) { EVIE_WEB_MODULES = "${xterm}/lib/node_modules"; };
  xterm = pkgs.callPackage ./npm.nix {
    lockFile = ../web/package-lock.json;
    package = "@xterm/xterm";
    description = "The emulator of the terminal in Evie's web app";
  };
  playwright = pkgs.callPackage ./npm.nix {
    lockFile = ../browser/package-lock.json;
    package = "@playwright/mcp";
    program = "playwright-mcp";
    description = "The Playwright MCP server, in the version that Evie is tested with";
  };
  programs = cfg.extraPackages ++ map (name: pkgs.${name}) service.programs ++ lib.optional cfg.browser playwright;

  # A passing unit gets the service's secrets without their crossing a command line.
  admin = pkgs.writeShellScriptBin "evie" ''
    exec ${config.systemd.package}/bin/systemd-run --quiet --wait --collect --pty --pipe --expand-environment=no ${
      lib.escapeShellArgs (
        flags "property" service.access ++ flags "setenv" (environment // { PATH = lib.makeBinPath programs; })
      )
    } -- ${cfg.package}/bin/evie "$@"
  '';
  flags =
    flag: values:
    lib.flatten (
      lib.mapAttrsToList (name: value: map (one: "--${flag}=${name}=${one}") (lib.toList value)) values
    );

  # The keys under `path` that hold a secret itself, and not a variable's name.
  plainSecrets =
    path: value:
    if lib.isList value then
      lib.concatMap (plainSecrets path) value
    else if lib.isAttrs value && !lib.isDerivation value then
      lib.concatLists (lib.mapAttrsToList (name: plainSecrets (path ++ [ name ])) value)
    else
      lib.optional (
        lib.elem (lib.toLower (lib.last path)) [
          "api_key"
          "authorization"
          "brave_api_key"
          "password"
          "secret"
          "token"
        ]
        && !lib.hasInfix "\${" (toString value)
      ) (lib.concatStringsSep "." path);
in
{
  options.services.evie = {
    enable = lib.mkEnableOption "Evie, a personal assistant";

    package = mkOption {
      type = types.package;
      description = "Evie, with pi on its PATH. The flake's module sets a default.";
    };

    settings = mkOption {
      inherit (toml) type;
      default = { };
      example = {
        telegram.allowed_users = [ 4242 ];
        pi.system_prompt = "scripts/system.sh";
      };
      description = ''
        The contents of config.toml. They go to the Nix store, so write a secret as `"\''${NAME}"`
        and set NAME in `environmentFile`.
      '';
    };

    notesDir = mkOption {
      type = hostPath;
      default = "/var/lib/evie-notes";
      example = "/home/me/notes";
      description = "The notes. They are created if missing and never chowned, so set `user` to their owner.";
    };

    scriptsDir = mkOption {
      type = types.nullOr types.path;
      default = null;
      example = lib.literalExpression "./scripts";
      description = ''
        What `scripts/` means in `settings`. A path is copied to the store. A string stays where it
        is, and an edit there takes effect at the script's next run.
      '';
    };

    tokenFile = mkOption {
      type = types.nullOr hostPath;
      default = null;
      example = "/run/secrets/evie-token";
      description = "A file that holds the Telegram bot's token. Only root needs to be able to read it.";
    };

    environmentFile = mkOption {
      type = types.nullOr hostPath;
      default = null;
      example = "/run/secrets/evie.env";
      description = "Lines of NAME=value for pi, scripts and `settings`, such as a provider's key.";
    };

    user = mkOption {
      type = types.str;
      default = "evie";
      description = "Who Evie runs as. Only the default user is created.";
    };

    group = mkOption {
      type = types.str;
      default = "evie";
      description = "Evie's group. Only the default group is created.";
    };

    webUrl = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "https://evie.example.org";
      description = ''
        Turns the web app on, at the address that people open. An http address with a port is served on that
        port, which the firewall must allow. For any other, point a proxy at 127.0.0.1:7463.
      '';
    };

    browser = lib.mkEnableOption "a Chromium that the agent can drive";

    extraPackages = mkOption {
      type = types.listOf types.package;
      default = [ ];
      example = lib.literalExpression "[ pkgs.pandoc ]";
      description = "More programs for scripts and the agent's shell. They come first on PATH.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = map (key: {
      assertion = false;
      message = ''
        services.evie.settings.${key} would put a secret in the Nix store, which everybody can read.
        Write "\''${NAME}" there, and set NAME in services.evie.environmentFile.
      '';
    }) (plainSecrets [ ] cfg.settings);

    services.evie = { inherit (service) settings; };

    users.users = lib.mkIf (cfg.user == "evie") {
      evie = {
        isSystemUser = true;
        inherit (cfg) group;
      };
    };
    users.groups = lib.mkIf (cfg.group == "evie") { evie = { }; };

    environment.systemPackages = [ admin ];

    systemd.tmpfiles.rules = [ service.tmpfiles ];
    systemd.services.evie = {
      description = "Evie, a personal assistant";
      wantedBy = [ "multi-user.target" ];
      wants = [ "network-online.target" ];
      after = [ "network-online.target" ];
      unitConfig.RequiresMountsFor = service.access.BindPaths;
      path = programs;
      inherit environment;
      inherit (service) serviceConfig;
    };
  };
}
