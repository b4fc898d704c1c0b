//! The unchanged `compose.yaml` on Docker's bridge network, with an engine in a network namespace of its own.

use std::{
    fs::File,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::support::{
    docker::{self, output_of},
    session::Session,
    stack::Stack,
    *,
};

/// What `host.docker.internal` stands for.
const HOST: &str = "172.17.0.1";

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
