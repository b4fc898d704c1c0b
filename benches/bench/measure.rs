//! Clocks, gauges, and bare pi.

use std::{
    fmt, fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use crate::support::*;

#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, time: Duration) {
        self.0.push(time.as_secs_f64() * 1000.0);
        self.0.sort_by(f64::total_cmp);
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

impl FromIterator<Duration> for Samples {
    fn from_iter<I: IntoIterator<Item = Duration>>(times: I) -> Self {
        let mut samples = Self::default();
        times.into_iter().for_each(|time| samples.push(time));
        samples
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let p95 = self.0[(self.0.len() * 95).div_ceil(100) - 1];
        write!(f, "median {:.1} ms, p95 {p95:.1} ms (n = {})", self.median(), self.0.len())
    }
}

/// From the update to the arrival of the message that holds `expected`.
pub fn reply(world: &World, text: &str, expected: &str) -> Duration {
    world.telegram.inner().shown.clear();
    world.telegram.inner().calls.clear();
    let sent = Instant::now();
    world.send(text);
    wait_for(expected, || {
        world.telegram.inner().shown.iter().find(|shown| shown.text.contains(expected)).map(|shown| shown.at - sent)
    })
}

/// A line of a file in `/proc/PID`, in MiB.
pub fn mib(pid: u32, file: &str, key: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    text.lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

pub fn pss(pid: u32) -> f64 {
    mib(pid, "smaps_rollup", "Pss:")
}

/// Of all threads, also those that have ended.
pub fn cpu(pid: u32) -> Duration {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    assert_eq!(unsafe { libc::clock_getcpuclockid(pid as i32, &mut clock) + libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// pi by itself, in RPC mode, on a session file and with a warm compile cache, as Evie's has.
pub struct BarePi {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl BarePi {
    pub fn start(world: &World) -> Self {
        let provider = json!({ "baseUrl": world.model.url(), "api": "openai-completions", "apiKey": "x", "models": [{ "id": "scripted" }], "compat": { "supportsStore": false, "maxTokensField": "max_tokens" } });
        world.put("bare/models.json", json!({ "providers": { "own": provider } }).to_string());
        let mut command = Command::new(pinned_pi());
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", world.path("home"))
            .env("TMPDIR", world.path("state/cache"));
        command.env("PI_CODING_AGENT_DIR", world.path("bare")).current_dir(std::env::temp_dir());
        command
            .args(["--mode", "rpc", "--offline", "--model", "own/scripted", "--session"])
            .arg(world.path("bare.jsonl"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// From the prompt to the end of the turn.
    pub fn reply(&mut self, text: &str) -> Duration {
        let sent = Instant::now();
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{}\n", json!({ "type": "prompt", "message": text })).as_bytes())
            .unwrap();
        assert!((&mut self.stdout).lines().any(|line| line.unwrap().contains(r#""type":"agent_settled""#)));
        sent.elapsed()
    }
}

impl Drop for BarePi {
    fn drop(&mut self) {
        self.child.stdin.take();
        self.child.wait().unwrap();
    }
}
