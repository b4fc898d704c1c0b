//! What a killed keeper leaves behind. Before Linux 6.12 nothing keeps a command from killing its own.

use std::{
    collections::BTreeSet,
    io,
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid};
use tokio::process::{Child, Command};

use super::usage;

/// The children that are no orphans. `None` until [`adopt`], so a program that uses Evie as a library keeps its own.
static KNOWN: Mutex<Option<BTreeSet<u32>>> = Mutex::new(None);

fn known() -> MutexGuard<'static, Option<BTreeSet<u32>>> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on orphans become children of this process.
pub fn adopt() -> io::Result<()> {
    known().get_or_insert_with(children);
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// A child is no orphan for as long as this lives.
pub struct Known(u32);

impl Drop for Known {
    fn drop(&mut self) {
        if let Some(known) = known().as_mut() {
            known.remove(&self.0);
        }
    }
}

pub fn spawn(command: &mut Command) -> io::Result<(Child, Known)> {
    let mut known = known();
    let child = command.spawn()?;
    let id = child.id().unwrap_or_default();
    if let Some(known) = known.as_mut() {
        known.insert(id);
    }
    Ok((child, Known(id)))
}

/// Blocks until none is left. Each death hands over the next generation.
pub fn end_all() {
    loop {
        let orphans = known().as_ref().map(|known| &children() - known).unwrap_or_default();
        let killed = orphans.into_iter().filter_map(|id| Pid::from_raw(id as i32));
        let killed: Vec<_> = killed.filter(|pid| kill_process(*pid, Signal::KILL).is_ok()).collect();
        if killed.is_empty() {
            return;
        }
        killed.into_iter().for_each(|pid| _ = waitpid(Some(pid), WaitOptions::empty()));
    }
}

fn children() -> BTreeSet<u32> {
    usage::children("self").into_iter().collect()
}
