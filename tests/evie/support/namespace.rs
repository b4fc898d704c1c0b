//! Runs a test in a network namespace of its own.

use std::{net::UdpSocket, os::fd::AsRawFd, process::Command};

use super::world::Ran;

const INSIDE: &str = "EVIE_TEST_NAMESPACE";

/// Starts the calling test again for each word of `cases`, with only loopback. `flags` go to `unshare`.
pub fn for_each(cases: &str, flags: &[&str], test: impl Fn(&'static str)) {
    if let Ok(case) = std::env::var(INSIDE) {
        raise_loopback();
        return test(case.leak());
    }
    let own_name = std::thread::current().name().unwrap().to_owned();
    for case in cases.split(' ') {
        let mut command = Command::new("unshare");
        command.arg("--net").args(flags).arg(std::env::current_exe().unwrap());
        let ran =
            Ran::from(command.args(["--include-ignored", "--exact", &own_name]).env(INSIDE, case).output().unwrap());
        assert!(ran.ok && ran.out.contains("1 passed"), "with {case}:\n{}{}", ran.out, ran.err);
    }
}

fn raise_loopback() {
    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    assert_eq!(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }, 0);
}
