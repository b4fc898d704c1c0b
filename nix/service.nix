# What the options of services.evie come to. It needs no nixpkgs, so that scripts/test can hand
# the result to systemd's tools and to Evie on any machine.
cfg:
let
  optional = condition: value: if condition then [ value ] else [ ];
  quote = path: builtins.toJSON "${path}";
  stateDir = "/var/lib/evie";
  withBrowser = {
    browser = true;
    # Chromium's own sandbox needs namespaces, which the unit forbids.
    browser_sandbox = false;
  };
in
rec {
  settings = {
    notes_dir = cfg.notesDir;
    state_dir = stateDir;
    members_dir = "/var/lib/evie-members";
  }
  // (if cfg.tokenFile == null then { } else { telegram.token_file = "\${CREDENTIALS_DIRECTORY}/telegram-token"; })
  // (if cfg.webUrl == null then { } else { http.public_url = cfg.webUrl; })
  // (if cfg.browser then { internet = withBrowser; } else { });

  # Attributes of nixpkgs, for shebangs and the agent's shell. A unit's own PATH has not even bash.
  programs = [
    "bash"
    "coreutils"
    "curl"
    "diffutils"
    "fd"
    "findutils"
    "gawk"
    "git"
    "gnugrep"
    "gnused"
    "gnutar"
    "gzip"
    "jq"
    "libheif"
    "openssh"
    "poppler-utils"
    "python3"
    "ripgrep"
  ]
  ++ optional cfg.browser "chromium";

  # The colons apply mode and owner only to a new directory: existing notes are never chowned.
  tmpfiles = "d ${quote cfg.notesDir} :0750 :${cfg.user} :${cfg.group}";

  # The user, secrets and directories, which an admin's `evie …` shares with the service.
  access = {
    User = cfg.user;
    Group = cfg.group;
    UMask = "0027";
    StateDirectory = "evie evie/home evie-members";
    StateDirectoryMode = "0700";
    LoadCredential = optional (cfg.tokenFile != null) "telegram-token:${cfg.tokenFile}";
    EnvironmentFile = optional (cfg.environmentFile != null) cfg.environmentFile;
    # Homes look empty but for the notes and the scripts. "true" would hide those as well.
    ProtectHome = "tmpfs";
    BindPaths = [ (quote cfg.notesDir) ];
    BindReadOnlyPaths = optional (cfg.scriptsDir != null) (quote cfg.scriptsDir);
  };

  serviceConfig = access // {
    ExecStart = "${cfg.package}/bin/evie run";
    Restart = "on-failure";
    RestartSec = 5;
    # Only Evie is told to stop, so that running turns can finish. That takes under 20 seconds.
    KillMode = "mixed";
    TimeoutStopSec = 30;

    # No MemoryDenyWriteExecute: Node compiles code as it runs.
    CapabilityBoundingSet = "";
    LockPersonality = true;
    NoNewPrivileges = true;
    PrivateDevices = true;
    PrivateTmp = true;
    ProtectClock = true;
    ProtectControlGroups = true;
    ProtectHostname = true;
    ProtectKernelLogs = true;
    ProtectKernelModules = true;
    ProtectKernelTunables = true;
    ProtectProc = "invisible";
    ProtectSystem = "strict";
    RestrictAddressFamilies = "AF_UNIX AF_INET AF_INET6 AF_NETLINK";
    RestrictNamespaces = true;
    RestrictRealtime = true;
    RestrictSUIDSGID = true;
    SystemCallArchitectures = "native";
    SystemCallErrorNumber = "EPERM";
    # Node needs @pkey. The rest is how the agent's shell confines itself.
    SystemCallFilter = [
      "@system-service"
      "@pkey"
      "landlock_create_ruleset landlock_add_rule landlock_restrict_self seccomp"
    ];
  };
}
