//! The unchanged `compose.yaml` on Docker's bridge network, with an engine in a network namespace of its own.

use std::{
    fs::File,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::support::{
    browser::Browser,
    docker::{self, output_of},
    fresh::{first_link, today},
    home_servers::{Dovecot, PASSWORD, Radicale},
    internet::Tls,
    session::Session,
    stack::Stack,
    *,
};

/// What `host.docker.internal` stands for.
const HOST: &str = "172.17.0.1";
const HOST_NAME: &str = "host.docker.internal";

struct Engine {
    dockerd: Child,
    _dir: TempDir,
}

impl Engine {
    /// From now on `docker` talks to it. It has Evie's image, and no other.
    fn start() -> Self {
        let mut save = Command::new("docker").args(["save", &docker::image()]).stdout(Stdio::piped()).spawn().unwrap();
        let dir = TempDir::with_prefix("engine-").unwrap();
        let path = |name: &str| dir.path().join(name).display().to_string();
        let socket = format!("unix://{}", path("socket"));
        std::fs::write(path("config"), "{}").unwrap();
        let mut dockerd = Command::new("dockerd");
        dockerd.env("PATH", docker::prepared("EVIE_TEST_DOCKERD_PATH")).stderr(File::create(path("log")).unwrap());
        dockerd.args(["--config-file", &path("config"), "--data-root", &path("data"), "--exec-root", &path("run")]);
        dockerd.args(["--pidfile", &path("pid"), "--host", &socket, "--bip", &format!("{HOST}/16")]);
        dockerd.args(["--iptables=false", "--ip6tables=false", "--ip-masq=false"]);
        let log = path("log");
        let mut engine = Self { dockerd: dockerd.spawn().unwrap(), _dir: dir };
        // SAFETY: this process runs one test, which has started no thread yet.
        unsafe { std::env::set_var("DOCKER_HOST", socket) };
        wait_until("the engine", || {
            assert_eq!(engine.dockerd.try_wait().unwrap(), None, "{}", std::fs::read_to_string(&log).unwrap());
            Command::new("docker").arg("version").output().unwrap().status.success()
        });
        output_of(Command::new("docker").arg("load").stdin(save.stdout.take().unwrap()));
        assert!(save.wait().unwrap().success());
        engine
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        unsafe { libc::kill(self.dockerd.id() as i32, libc::SIGTERM) };
        let _ = self.dockerd.wait();
    }
}

/// The image as it is, but that it takes the stand-ins for Telegram and for a certificate authority.
fn image_for(stack: &Stack, tls: &Tls) -> &'static str {
    let world = &stack.world;
    world.put("image/cert.pem", std::fs::read(tls.certificate()).unwrap());
    let telegram = world.telegram.url().replace(HOST, HOST_NAME);
    let dockerfile = format!(
        "FROM {}\nCOPY cert.pem /cert.pem\nENV SSL_CERT_FILE=/cert.pem TELEGRAM_API_URL={telegram}",
        docker::image()
    );
    world.put("image/Dockerfile", dockerfile);
    output_of(
        Command::new("docker")
            .env("DOCKER_BUILDKIT", "0")
            .args(["build", "--tag", "first-day"])
            .arg(world.path("image")),
    );
    "first-day"
}

#[test]
#[ignore = "needs the image and root, which scripts/test looks for"]
fn one_command_and_a_phone_lead_from_a_fresh_clone_to_a_brief_with_an_event_and_a_mail() {
    namespace::for_each("bridge", &["--mount"], |_| {
        let _engine = Engine::start();
        server::ADDRESS.set(HOST).unwrap();
        let (dovecot, radicale, tls) = (Dovecot::start(), Radicale::start(), Tls::for_names(&[HOST_NAME]));
        dovecot.deliver("Sports day", "\nBring shoes");
        dovecot.set_login(&format!("me@{HOST_NAME}"), PASSWORD);
        radicale.put("a", &today("Dentist"));
        tls.front(&format!("{HOST}:993"), &format!("127.0.0.1:{}", dovecot.port));
        tls.front(&format!("{HOST}:443"), &format!("127.0.0.1:{}", radicale.port));
        let mut stack = Stack::fresh();
        stack.shell.push(("EVIE_DOCKER_IMAGE", image_for(&stack, &tls).into()));
        let world = &stack.world;
        world.model.be_a_server();
        let files = || {
            output_of(
                Command::new("sh")
                    .args(["-c", "find . -path ./data -prune -o -type f -exec cksum {} + | sort"])
                    .current_dir(world.path("clone")),
            )
        };
        let before = files();

        output_of(&mut stack.compose(&["up", "--detach"]));
        let mut phone = Browser::at("http://localhost:7463");
        phone.run("await page.setViewportSize({ width: 375, height: 740 })");
        phone.go(&first_link(|| stack.log())).check("first-link").click("Sign in on this device").check("first-model");
        phone
            .click("A server of your own")
            .fill("[name=url]", &world.model.url().replace(HOST, HOST_NAME))
            .click("List its models");
        phone.run("await page.getByLabel('Model').selectOption('scripted')");
        phone.check("first-server").click("Try and save").sees("called a tool and answered").check("first-zone");
        phone
            .fill("[name=timezone]", "Europe/Berlin")
            .click("Try and save")
            .sees("ready to use")
            .check("first-notes")
            .click("Continue");
        phone
            .check("first-telegram")
            .fill("[name='telegram.token']", TOKEN)
            .click("Try and save")
            .check("first-pairing");
        let link = phone.run("return page.getByRole('link', { name: 'Open in Telegram' }).getAttribute('href')");
        world.ask(
            &format!("/start {}", link.as_str().unwrap().strip_prefix("https://t.me/evie_bot?start=").unwrap()),
            "Hello",
        );
        phone.sees("You are paired").click("Continue").check("first-accounts");
        phone
            .fill("[name=address]", &format!("me@{HOST_NAME}"))
            .click("Find its servers")
            .fill("[name=password]", PASSWORD);
        phone.click("Try it").sees("1 unread").click("Save").click("Continue").check("first-brief");
        phone.click("Turn it on, and send one now");
        assert_has!(world.sees("Your brief").text, "Dentist", "Sports day");
        phone.sees("Sports day").go("/settings").check("first-settings");

        assert_eq!((files(), &stack.inspect()["RestartCount"]), (before, &json!(0)));
        assert_eq!(stack.log().matches("is running").count(), 1);
        assert_eq!(world.read("clone/data/config/config.toml"), include_str!("../../src/engine/config/default.toml"));
        assert_lacks!(stack.log(), "ERROR", PASSWORD, TOKEN);
        stack.exec(&["evie", "status"]);
    });
}

#[test]
#[ignore = "needs the image and root, which scripts/test looks for"]
fn she_reaches_servers_on_the_host_and_the_host_reaches_her_web_app() {
    namespace::for_each("bridge", &["--mount"], |_| {
        let _engine = Engine::start();
        server::ADDRESS.set(HOST).unwrap();
        let stack = Stack::new();
        let world = &stack.world;
        stack.set("TELEGRAM_API_URL", &world.telegram.url().replace(HOST, "host.docker.internal"));
        stack.set("EVIE_BASE_URL", &world.model.url().replace(HOST, "host.docker.internal"));
        stack.set("EVIE_WEB_URL", "http://127.0.0.1:7463");
        // Not `up`, which writes an override.
        output_of(&mut stack.compose(&["up", "--detach"]));
        world.ask(&format!("/start {}", pairing_code(|| stack.log())), "Hello");
        assert_has!(stack.inspect()["HostConfig"]["NetworkMode"].to_string(), "_default");

        world.run(&write("bridge.md", "hello"));
        assert_eq!(world.read("clone/data/notes/bridge.md"), "hello");
        assert_has!(Session::of(&world.web_link(OWNER)).page("/notes"), "bridge");
        stack.exec(&["evie", "status"]);
    });
}
