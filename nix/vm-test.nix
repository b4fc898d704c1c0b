module: {
  name = "evie";

  nodes.machine =
    { pkgs, ... }:
    {
      imports = [ module ];
      virtualisation.memorySize = 2048;
      time.timeZone = "America/Chicago";
      users.users.owner.isNormalUser = true;
      environment.etc."evie.env" = {
        text = "MODEL_KEY=canary-of-the-test";
        mode = "0600";
      };

      systemd = {
        tmpfiles.rules = [ "f /home/owner/private 0644 owner users - hidden" ];
        services.model = {
          wantedBy = [ "multi-user.target" ];
          script = "${pkgs.python3}/bin/python3 ${./vm-model.py}";
        };
      };

      services.evie = {
        enable = true;
        user = "owner";
        group = "users";
        notesDir = "/home/owner/notes";
        scriptsDir = ../scripts/prompts;
        environmentFile = "/etc/evie.env";
        extraPackages = [ pkgs.hello ];
        settings = {
          pi = {
            model = "scripted";
            base_url = "http://127.0.0.1:8080/v1";
            api_key = "\${MODEL_KEY}";
            system_prompt = "scripts/system.sh";
          };
          schedule = [
            {
              name = "brief";
              cron = "30 7 1 1 *";
              prompt = "scripts/brief.py";
            }
          ];
        };
      };
    };

  testScript = ''
    machine.wait_for_open_port(8080)
    machine.wait_for_unit("evie.service")
    machine.wait_until_succeeds("evie status </dev/null")

    def evie(arguments):
        return machine.succeed(f"evie {arguments} </dev/null")

    with subtest("an admin reaches the service's config and pi"):
        assert "America/Chicago" in evie("check")
        assert evie("pi --version").strip() in evie("--version")

    with subtest("scripts from the store find their interpreters"):
        assert "You are Evie" in evie("prompt system")
        assert "morning brief" in evie("prompt brief")

    with subtest("the agent works in notes under a home"):
        answer = evie("ask 'echo milk > list.md; ls; grep -c milk list.md; rg -n milk list.md; hello'")
        assert "1:milk" in answer and "Hello, world" in answer, answer
        assert machine.succeed("stat -c %U /home/owner/notes/list.md").strip() == "owner"

    with subtest("the sandbox holds"):
        answer = evie("ask 'env; cat /var/lib/evie/api-token /home/owner/private'")
        assert "Permission denied" in answer and "MODEL_KEY" not in answer and "hidden" not in answer, answer

    with subtest("the unit is hardened"):
        machine.succeed("systemd-analyze security --threshold=20 evie.service")
  '';
}
