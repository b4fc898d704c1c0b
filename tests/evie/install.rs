//! The binaries that `cargo install` and `cargo package` give.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use crate::support::{
    docker::{output_of, prepared},
    session::Session,
    *,
};

#[test]
#[ignore = "needs the installs, which scripts/test makes"]
fn an_installed_evie_needs_only_pi_and_says_how_to_get_it() {
    let installs = prepared("EVIE_TEST_INSTALLS");
    let with_pi = format!("{}:{}", pinned_pi().parent().unwrap().display(), std::env::var("PATH").unwrap());
    for way in ["path", "git", "package"] {
        let mut world = World::new("");
        let program = Path::new(&installs).join(way).join("bin/evie");
        let home = world.path("home");
        let evie = |path: &str, arguments: &[&str]| {
            let mut command = Command::new(&program);
            command.env_clear().env("HOME", &home).env("PATH", path).current_dir("/").args(arguments);
            command
        };
        output_of(&mut evie("/nowhere", &["init"]));
        let telegram = world.telegram.url();
        let model = world.model.url();
        let env = format!("TELEGRAM_API_URL={telegram}\nEVIE_BASE_URL={model}\nEVIE_MODEL=scripted\n");
        let env = format!("{env}EVIE_WEB_URL=http://127.0.0.1:{}\n", services::free_port());
        world.put("home/.config/evie/.env", world.read(".env") + &env);
        assert_has!(output_of(&mut evie("/nowhere", &["check"])), "pi is not installed", "npm install -g");

        let log = std::fs::File::create(world.path("log")).unwrap();
        world.daemon = Some(evie(&with_pi, &["run"]).stdin(Stdio::null()).stderr(log).spawn().unwrap());
        world.pair();
        world.run(&write("a.md", way));
        assert_eq!(world.read("home/notes/a.md"), way);
        let session = Session::of(&world.web_link(OWNER));
        assert_has!(session.page("/changes"), "a.md +1");
        assert_eq!(session.get("/assets/chat.js").0, 200);
        world.stop();
    }
}
