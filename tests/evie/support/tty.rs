//! A command on a real pseudo-terminal.

use std::{
    fs::File,
    io::{Read, Write},
    os::{fd::FromRawFd, unix::process::CommandExt},
    process::Command,
    ptr::{null, null_mut},
    sync::{Arc, Mutex},
};

use super::{server::wait_for, services::Service};

pub struct Tty {
    pub program: Service,
    keyboard: File,
    /// What has been printed, and not yet waited for.
    unread: Arc<Mutex<String>>,
}

impl Tty {
    pub fn start(mut command: Command) -> Self {
        let (mut outer, mut inner) = (0, 0);
        let size = libc::winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        assert_eq!(unsafe { libc::openpty(&mut outer, &mut inner, null_mut(), null(), &size) }, 0);
        // A copy is closed on exec, which the originals are not.
        let [keyboard, terminal] = [outer, inner].map(|fd| unsafe { File::from_raw_fd(fd) }.try_clone().unwrap());
        command.env("TERM", "xterm");
        command.stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap()).stderr(terminal);
        // Only a controlling terminal turns Ctrl-C into a signal.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let unread = Arc::<Mutex<String>>::default();
        let printed = unread.clone();
        let mut screen = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(read @ 1..) = screen.read(&mut chunk) {
                printed.lock().unwrap().push_str(&String::from_utf8_lossy(&chunk[..read]));
            }
        });
        Self { program: Service(command.spawn().unwrap()), keyboard, unread }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text`, and returns what was printed between the last wait and it.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        wait_for(&format!("{text:?} on the terminal"), || {
            let mut unread = self.unread.lock().unwrap();
            let (before, after) = unread.split_once(text)?;
            let before = before.to_owned();
            *unread = after.to_owned();
            Some(before)
        })
    }
}
