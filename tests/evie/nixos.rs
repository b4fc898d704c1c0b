//! The NixOS service, as far as it can be judged without nixpkgs: `nix/service.nix`, evaluated.

use std::{os::unix::fs::MetadataExt, process::Command};

use crate::support::{
    docker::{Container, output_of},
    stack::Stack,
    *,
};

fn nix(world: &World, expression: &str) -> Value {
    let mut command = Command::new("nix-instantiate");
    command.args(["--store", "dummy://", "--eval", "--strict", "--json", "--expr", expression]);
    serde_json::from_str(&output_of(command.env("HOME", world.path("home")).current_dir(repository()))).unwrap()
}

fn service(world: &World) -> Value {
    world.script("package/bin/evie", "#!/bin/sh");
    let options = json!({
        "package": world.path("package"),
        "user": rustix::process::getuid().as_raw().to_string(),
        "group": rustix::process::getgid().as_raw().to_string(),
        "notesDir": world.path("my notes"),
        "browser": true,
        "webUrl": "https://evie.example.org",
        "scriptsDir": "/home/me/scripts",
        "tokenFile": "/run/secrets/token",
        "environmentFile": "/run/secrets/env",
    });
    nix(world, &format!("import ./nix/service.nix (builtins.fromJSON ''{options}'')"))
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

#[test]
fn the_unit_is_valid_and_scores_two_or_better() {
    let world = World::new("");
    let mut config = service(&world)["serviceConfig"].take();
    config["User"] = "evie".into();
    let lines = |(key, value)| strings(value).into_iter().map(move |value| format!("{key}={value}\n"));
    let unit: String = config.as_object().unwrap().iter().flat_map(lines).collect();
    world.put("evie.service", format!("[Service]\n{unit}"));
    let analyze = |arguments: &[&str]| {
        Ran::from(Command::new("systemd-analyze").args(arguments).arg(world.path("evie.service")).output().unwrap())
    };
    // A line that systemd ignores is only warned of.
    let verified = analyze(&["verify", "--recursive-errors=no"]);
    assert!(verified.ok && !verified.err.contains("evie.service"), "{}", verified.err);
    let scored = analyze(&["security", "--offline=true", "--threshold=20"]);
    assert!(scored.ok, "{}{}", scored.out, scored.err);
    println!("{}", scored.out.trim().lines().last().unwrap());
}

#[test]
fn the_rendered_config_is_valid_and_takes_its_token_from_the_credential() {
    let world = World::new("");
    world.put("config.toml", toml::to_string(&service(&world)["settings"]).unwrap());
    world.put(".env", "");
    world.put("credentials/telegram-token", format!("{TOKEN}\n"));
    let checked = output_of(world.command(&["check"]).env("CREDENTIALS_DIRECTORY", world.path("credentials")));
    assert_has!(
        checked,
        "is valid",
        "Telegram: on",
        "my notes",
        "State: /var/lib/evie",
        "Web app: https://evie.example.org/, on 127.0.0.1:7463"
    );
    assert_lacks!(checked, "can write");
}

#[test]
fn missing_notes_are_created_and_existing_ones_left_as_they_are() {
    let world = World::new("");
    world.put("evie.conf", service(&world)["tmpfiles"].as_str().unwrap());
    let mode_after_boot = || {
        output_of(Command::new("systemd-tmpfiles").arg("--create").arg(world.path("evie.conf")));
        world.path("my notes").metadata().unwrap().mode() & 0o777
    };
    assert_eq!(mode_after_boot(), 0o750);
    output_of(Command::new("chmod").arg("775").arg(world.path("my notes")));
    assert_eq!(mode_after_boot(), 0o775);
}

/// What Evie, pi, the shipped brief and the system prompt start, and its attribute in nixpkgs. pi and Playwright are
/// packaged here.
const STARTED: [(&str, &str); 13] = [
    ("bash", "bash"),
    ("env", "coreutils"),
    ("ls", "coreutils"),
    ("grep", "gnugrep"),
    ("rg", "ripgrep"),
    ("fd", "fd"),
    ("python3", "python3"),
    ("git", "git"),
    ("ssh", "openssh"),
    ("ssh-keygen", "openssh"),
    ("pdftotext", "poppler-utils"),
    ("pdftoppm", "poppler-utils"),
    ("heif-dec", "libheif"),
];

#[test]
fn the_module_has_each_program_that_is_started() {
    let programs = strings(&service(&World::new(""))["programs"]);
    for (program, package) in STARTED.into_iter().chain([("chromium", "chromium")]) {
        assert!(programs.contains(&package.into()), "{program}");
    }
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn so_has_the_image() {
    let mut evie = Container::new("");
    evie.start();
    let names = STARTED.map(|(program, _)| program).join(" ");
    // Each name there is a link to the same wrapper, so this looks for the real programs.
    let look = format!(
        "PATH=/usr/local/bin:/usr/bin; for name in {names} pi; do type -P $name >/dev/null || echo lacks $name; done; echo looked"
    );
    let said = evie.world.run(&bash(&look));
    assert_has!(said, "looked");
    assert_lacks!(said, "lacks");
}

/// The calls that a line of `SystemCallFilter` allows.
fn system_calls(names: &str) -> Vec<String> {
    let expand = |name: &str| {
        if !name.starts_with('@') {
            return vec![name.into()];
        }
        let listed = output_of(Command::new("systemd-analyze").args(["syscall-filter", name]));
        listed.lines().skip(1).filter(|line| !line.contains('#')).flat_map(system_calls).collect()
    };
    names.split_whitespace().flat_map(expand).collect()
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn node_and_landlock_work_under_the_units_system_call_filter() {
    let mut stack = Stack::new();
    let allowed = system_calls(&strings(&service(&stack.world)["serviceConfig"]["SystemCallFilter"]).join(" "));
    let profile =
        json!({ "defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{ "names": allowed, "action": "SCMP_ACT_ALLOW" }] });
    stack.world.put("filter.json", profile.to_string());
    stack.overrides["security_opt"] = json!([format!("seccomp={}", stack.world.path("filter.json").display())]);
    stack.up_and_pair();
    assert_has!(stack.inspect()["HostConfig"]["SecurityOpt"].to_string(), "landlock_restrict_self");
    let result = stack.world.run(&bash("echo milk > a.md; rg -n milk a.md; cat /config/config.toml"));
    assert_has!(result, "1:milk", "Permission denied");
}
