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
    emulator: Arc<Mutex<vt100::Parser>>,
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
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(
            size.ws_row.try_into().unwrap(),
            size.ws_col.try_into().unwrap(),
            0,
        )));
        let shown = emulator.clone();
        let mut screen = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(read @ 1..) = screen.read(&mut chunk) {
                shown.lock().unwrap().process(&chunk[..read]);
                printed.lock().unwrap().push_str(&String::from_utf8_lossy(&chunk[..read]));
            }
        });
        Self { program: Service(command.spawn().unwrap()), keyboard, unread, emulator }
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

    pub fn screen(&self) -> vt100::Screen {
        self.emulator.lock().unwrap().screen().clone()
    }

    /// Waits until `text` is on the screen, and returns its first cell.
    #[track_caller]
    pub fn displays(&self, text: &str) -> vt100::Cell {
        wait_for(&format!("{text:?} on the screen"), || {
            let screen = self.screen();
            let mut rows = screen.rows(0, screen.size().1.get()).zip(0..);
            let (column, row) = rows.find_map(|(line, row)| Some((line.split_once(text)?.0.chars().count(), row)))?;
            screen.cell(row, column as u16).cloned()
        })
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.emulator.lock().unwrap().screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        let size = rustix::termios::Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(&self.keyboard, size).unwrap();
    }

    /// Whether it echoes and reads by lines, as a shell expects to find it.
    pub fn is_cooked(&self) -> bool {
        use rustix::termios::{LocalModes, tcgetattr};
        tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ICANON)
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- screen\n{}", self.screen().contents());
        }
    }
}
