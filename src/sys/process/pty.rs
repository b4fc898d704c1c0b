//! A command on a pseudo-terminal.

use std::{io, os::fd::OwnedFd};

use rustix::{
    process::{getppid, ioctl_tiocsctty, setpgid, setsid},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{Winsize, tcsetwinsize},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    process::Command,
};

use super::Tree;

/// The end at which a screen and a keyboard would be.
pub struct Pty(AsyncFd<OwnedFd>);

impl Pty {
    /// `command` comes from [`super::command`]. It is dropped, so that only the child holds the other end.
    pub fn spawn(mut command: Command) -> io::Result<(Self, Tree)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let outer = openpt(flags)?;
        unlockpt(&outer)?;
        let inner = ioctl_tiocgptpeer(&outer, flags)?;
        rustix::io::ioctl_fionbio(&outer, true)?;
        // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
        let pty = Self(unsafe { AsyncFd::register(outer) }?);
        pty.resize(80, 24)?;
        command.stdin(inner.try_clone()?).stdout(inner.try_clone()?).stderr(inner.try_clone()?);
        let take_terminal = move || {
            // The keeper has made it a group's leader, and a leader cannot start a session.
            setpgid(None, getppid())?;
            setsid()?;
            Ok(ioctl_tiocsctty(&inner)?)
        };
        // SAFETY: these are plain system calls, which allocate nothing.
        unsafe { command.pre_exec(take_terminal) };
        Ok((pty, Tree::spawn(&mut command)?))
    }

    pub fn resize(&self, columns: u16, rows: u16) -> io::Result<()> {
        Ok(tcsetwinsize(&self.0, Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 })?)
    }

    /// Fails once the command has ended.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.async_io(Interest::READABLE, |fd| Ok(rustix::io::read(fd, &mut *buffer)?)).await
    }

    pub async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut ready = self.0.writable().await?;
            // A closed end stays ready for good, and takes nothing.
            if ready.ready().is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            if let Ok(written) = ready.try_io(|fd| Ok(rustix::io::write(fd, bytes)?)) {
                bytes = bytes.get(written?..).unwrap_or_default();
            }
        }
        Ok(())
    }
}
