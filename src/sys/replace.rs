//! Changes a file that other programs may be writing too, and loses nothing of theirs.
//!
//! Each function does its work only if the file is still as it was read, and else returns false. Lines that another
//! program has added at its end in the meantime do not count as a change: they are carried over.

use std::{
    ffi::OsStr,
    fs::{File, Metadata},
    io::{self, ErrorKind, Read, Seek, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::{FileExt, MetadataExt},
    },
    path::Path,
    time::{Duration, Instant},
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, RenameFlags},
    io::Errno,
};

use super::{
    clock,
    safe_fs::{self, Draft},
};

/// An editor that is in the middle of saving gets this long to finish. A program that keeps the file open for longer
/// would go on writing to the one that was replaced, or over the lines that were added.
const KEPT_OPEN: Duration = Duration::from_secs(2);
/// What editors add to a file's name, to put it aside while they save it anew.
const BACKUP_ENDINGS: [&str; 4] = ["~", ".bak", ".tmp", "___jb_old___"];
/// While a command runs, a large file is copied before anybody may write to it.
const BEING_COPIED: Duration = Duration::from_secs(45);
/// The libc crate lacks it.
const F_SETSIG: libc::c_int = 10;

/// A file as it was read.
pub struct Original {
    file: File,
    found: Metadata,
    /// `None` if it is too large.
    pub bytes: Option<Vec<u8>>,
}

fn control(file: &File, command: libc::c_int, value: libc::c_int) -> io::Result<libc::c_int> {
    // SAFETY: each command that is used here takes a plain integer.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, value) } {
        -1 => Err(io::Error::last_os_error()),
        answer => Ok(answer),
    }
}

/// Until `release`, whoever opens the file to write has to wait. It fails with `WouldBlock` if somebody has it open
/// so, and in another way if the file is another user's or its file system has no leases.
pub fn lease(file: &File) -> io::Result<()> {
    // The usual signal for a waiting writer would end the process. This one is ignored.
    control(file, F_SETSIG, libc::SIGURG)?;
    control(file, libc::F_SETLEASE, libc::F_RDLCK).map(drop)
}

pub fn release(file: &File) {
    let _ = control(file, libc::F_SETLEASE, libc::F_UNLCK);
}

/// For a file with a lease.
pub fn has_waiting_writer(file: &File) -> bool {
    control(file, libc::F_GETLEASE, 0).is_ok_and(|kind| kind == libc::F_UNLCK)
}

fn patiently<T>(patience: Duration, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::WouldBlock && began.elapsed() < patience => {
                std::thread::sleep(Duration::from_micros(500));
            }
            result => return result,
        }
    }
}

/// False if another program still has the file open to write after that long.
fn wait_for_writers(file: &File, patience: Duration) -> bool {
    let leased = patiently(patience, || lease(file)).inspect(|()| release(file));
    !leased.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn check_not_kept_open(file: &File) -> io::Result<()> {
    match wait_for_writers(file, KEPT_OPEN) {
        true => Ok(()),
        false => Err(io::Error::new(ErrorKind::ResourceBusy, "another program keeps it open to write; close it there")),
    }
}

/// Returns once the file is back, if an editor has just put it aside.
pub fn wait_until_back(real: &Path) {
    let is_fresh = |ending: &&str| {
        let mut backup = real.as_os_str().to_owned();
        backup.push(ending);
        let moved = Path::new(&backup)
            .symlink_metadata()
            .map(|found| Duration::new(found.ctime() as u64, found.ctime_nsec() as u32));
        moved.is_ok_and(|moved| clock::since_epoch().abs_diff(moved) < KEPT_OPEN)
    };
    let look = || match real.symlink_metadata().is_err() && BACKUP_ENDINGS.iter().any(is_fresh) {
        true => Err(ErrorKind::WouldBlock.into()),
        false => Ok(()),
    };
    let _ = patiently(KEPT_OPEN, look);
}

/// For a change that does not read the file: what an editor is saving would overwrite it.
pub fn wait_until_saved(real: &Path) -> io::Result<()> {
    wait_until_back(real);
    safe_fs::open(real, OFlags::RDONLY).map_or(Ok(()), |file| check_not_kept_open(&file))
}

/// Replacing a file needs no right to the file itself, but a read-only note should stay as it is.
pub fn is_writable(real: &Path) -> bool {
    rustix::fs::access(real, rustix::fs::Access::WRITE_OK) != Err(Errno::ACCESS)
}

fn open_to_add(real: &Path) -> io::Result<File> {
    patiently(BEING_COPIED, || safe_fs::open(real, OFlags::RDWR | OFlags::APPEND))
}

fn is_at(file: &File, dir: &OwnedFd, name: &OsStr) -> io::Result<bool> {
    let own = file.metadata()?.ino();
    Ok(rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|found| found.st_ino == own))
}

fn read_from(mut file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(io::SeekFrom::Start(offset))?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}

fn ends_a_line(bytes: &[u8]) -> bool {
    bytes.last().is_none_or(|byte| *byte == b'\n')
}

/// Without the last line if it has no end, since its writer may be in the middle of it.
fn whole_lines(bytes: &[u8]) -> Vec<u8> {
    Vec::from_iter(bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| ends_a_line(line))).concat()
}

/// Adds `lines`, after a line break if the file lacks one. On a full disk, no half of them stays.
fn add_lines(file: &File, lines: &[u8]) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let mut last = *b"\n";
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    add_whole(file, &[if ends_a_line(&last) { b"" } else { b"\n".as_slice() }, lines].concat())
}

fn add_whole(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    // One call, so that nobody's line lands in the middle.
    let written = file.write(bytes)?;
    if written < bytes.len() {
        let end = file.stream_position()?;
        if file.metadata()?.len() == end {
            file.set_len(end - written as u64)?;
        }
        return Err(ErrorKind::StorageFull.into());
    }
    Ok(())
}

fn sync_folder(dir: &OwnedFd) {
    // Not every file system can.
    let opened = rustix::fs::openat(dir, ".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    let _ = opened.and_then(rustix::fs::fsync);
}

fn is_unsupported(error: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::OPNOTSUPP].contains(&error)
}

/// False if `to` exists.
fn rename_to_new(from_dir: &OwnedFd, from: &OsStr, to_dir: &OwnedFd, to: &OsStr) -> io::Result<bool> {
    match rustix::fs::renameat_with(from_dir, from, to_dir, to, RenameFlags::NOREPLACE) {
        Err(Errno::EXIST) => Ok(false),
        Err(error) if is_unsupported(error) && rustix::fs::statat(to_dir, to, AtFlags::SYMLINK_NOFOLLOW).is_ok() => {
            Ok(false)
        }
        Err(error) if is_unsupported(error) => Ok(rustix::fs::renameat(from_dir, from, to_dir, to).map(|()| true)?),
        result => Ok(result.map(|()| true)?),
    }
}

/// Moves a file or a folder, unless something is at `to`.
pub fn rename(from: &Path, to: &Path) -> io::Result<bool> {
    let (from_dir, from) = safe_fs::parent(from, false)?;
    let (to_dir, to) = safe_fs::parent(to, true)?;
    rename_to_new(&from_dir, from, &to_dir, to).inspect(|_| sync_folder(&to_dir))
}

/// Makes a file whole, unless something has its name.
pub fn create(real: &Path, content: impl Read, mode: Option<u32>) -> io::Result<bool> {
    let (dir, name) = safe_fs::parent(real, true)?;
    let draft = Draft::write(&dir, content, None, mode)?;
    rename_to_new(&dir, draft.name.as_ref(), &dir, name).inspect(|_| sync_folder(&dir))
}

/// Adds lines to whatever the file holds. False if it is gone.
pub fn append(real: &Path, lines: &[u8]) -> io::Result<bool> {
    let file = match open_to_add(real) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        opened => opened?,
    };
    add_lines(&file, lines)?;
    let is_there = file.metadata()?.nlink() > 0;
    file.sync_data().map(|()| is_there)
}

impl Original {
    pub fn read(real: &Path, max_bytes: u64) -> io::Result<Self> {
        let file = safe_fs::open(real, OFlags::RDONLY)?;
        wait_for_writers(&file, KEPT_OPEN);
        let found = file.metadata()?;
        let bytes = (found.len() <= max_bytes).then(|| read_from(&file, 0)).transpose()?;
        Ok(Self { file, found, bytes })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// The lines that have been added at its end since. `None` if it has changed in another way.
    fn added(&self) -> io::Result<Option<Vec<u8>>> {
        let Some(old) = &self.bytes else {
            let now = self.file.metadata()?;
            return Ok((now.len() == self.found.len() && now.modified()? == self.found.modified()?).then(Vec::new));
        };
        let now = read_from(&self.file, 0)?;
        Ok(now.strip_prefix(old.as_slice()).filter(|added| added.is_empty() || ends_a_line(old)).map(Into::into))
    }

    /// What has been appended to the file, once nobody is writing to it.
    fn added_in_the_end(&self) -> io::Result<Option<Vec<u8>>> {
        if wait_for_writers(&self.file, KEPT_OPEN) { self.added() } else { Ok(None) }
    }

    /// Where `new` only adds to the end, the file stays the same one.
    pub fn replace_with_bytes(&self, real: &Path, new: &[u8], mode: Option<u32>) -> io::Result<bool> {
        let keeps_mode = mode.is_none_or(|mode| mode == self.found.mode());
        // Through another name, a hard link could be a file that must not change.
        let may_add = keeps_mode && self.found.nlink() == 1 && self.found.mode() & 0o200 != 0;
        let more = match self.bytes.as_deref() {
            Some(old) if may_add => new.strip_prefix(old),
            _ => None,
        };
        let Some(more) = more else { return self.replace(real, new, mode) };
        check_not_kept_open(&self.file)?;
        let file = match open_to_add(real) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            opened => opened?,
        };
        match self.added()? {
            _ if file.metadata()?.ino() != self.found.ino() => return Ok(false),
            None => return Ok(false),
            Some(added) if added.is_empty() => add_whole(&file, more)?,
            Some(_) => add_lines(&file, more)?,
        }
        let is_there = file.metadata()?.nlink() > 0;
        file.sync_data().map(|()| is_there)
    }

    /// It keeps its permissions unless `mode` is given.
    pub fn replace(&self, real: &Path, content: impl Read, mode: Option<u32>) -> io::Result<bool> {
        let (dir, name) = safe_fs::parent(real, false)?;
        let draft = Draft::write(&dir, content, Some(&self.found), mode)?;
        check_not_kept_open(&self.file)?;
        self.exchange_for(draft, real, &dir, name)
    }

    fn exchange_for(&self, draft: Draft, real: &Path, dir: &OwnedFd, name: &OsStr) -> io::Result<bool> {
        let Some(mut carried) = self.added()?.as_deref().map(whole_lines) else { return Ok(false) };
        add_lines(&draft.file, &carried)?;
        let length = draft.file.metadata()?.len();
        if !is_at(&self.file, dir, name)? {
            return Ok(false);
        }
        let exchange = || rustix::fs::renameat_with(dir, &draft.name, dir, name, RenameFlags::EXCHANGE);
        let can_go_back = match exchange() {
            Err(Errno::NOENT) => return Ok(false),
            Err(error) if is_unsupported(error) => rustix::fs::renameat(dir, &draft.name, dir, name).map(|()| false)?,
            result => result.map(|()| true)?,
        };
        // Somebody may have got in between the last look and the exchange.
        let mut own = Vec::new();
        let mut catch_up = |pick: fn(&[u8]) -> Vec<u8>| -> io::Result<bool> {
            let added = self.added_in_the_end()?;
            let Some(late) = added.as_ref().and_then(|added| added.strip_prefix(carried.as_slice())).map(pick) else {
                return Ok(false);
            };
            add_lines(&draft.file, &late)?;
            carried.extend(&late);
            own.extend(late);
            Ok(true)
        };
        let was_in_place = !can_go_back || is_at(&self.file, dir, draft.name.as_ref())?;
        let mut is_sound = was_in_place && catch_up(whole_lines)?;
        sync_folder(dir);
        is_sound = is_sound && catch_up(<[u8]>::to_vec)?;
        if is_sound || !can_go_back || !is_at(&draft.file, dir, name)? {
            return if carried.is_empty() { Ok(true) } else { draft.file.sync_data().map(|()| true) };
        }
        exchange()?;
        // And somebody else may have added to the draft while it stood in the file's place.
        let draft = draft.into_reader()?;
        wait_for_writers(&draft, KEPT_OPEN);
        let added = read_from(&draft, length)?;
        let own = Vec::from_iter(own.split_inclusive(|byte| *byte == b'\n'));
        let others = added.split_inclusive(|byte| *byte == b'\n').filter(|line| !own.contains(line));
        append(real, &Vec::from_iter(others).concat()).map(|_| false)
    }

    pub fn remove(&self, real: &Path) -> io::Result<bool> {
        let (dir, name) = safe_fs::parent(real, false)?;
        let is_as_read = || Ok::<_, io::Error>(self.added_in_the_end()?.is_some_and(|added| added.is_empty()));
        check_not_kept_open(&self.file)?;
        if !is_as_read()? || !is_at(&self.file, &dir, name)? {
            return Ok(false);
        }
        let aside = safe_fs::temporary_name()?;
        match rustix::fs::renameat(&dir, name, &dir, &aside) {
            Err(Errno::NOENT) => return Ok(false),
            result => result?,
        }
        let is_sound = is_at(&self.file, &dir, aside.as_ref())? && is_as_read()?;
        if !is_sound {
            if rename_to_new(&dir, aside.as_ref(), &dir, name)? {
                return Ok(false);
            }
            // Somebody has begun a new file there already.
            append(real, &read_from(&safe_fs::open_at(&dir, aside.as_ref(), OFlags::RDONLY)?, 0)?)?;
        }
        rustix::fs::unlinkat(&dir, &aside, AtFlags::empty())?;
        Ok(is_sound)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::PathBuf};

    use super::*;

    fn note(content: &str) -> (tempfile::TempDir, PathBuf, Original) {
        let dir = tempfile::tempdir().unwrap();
        let real = dir.path().canonicalize().unwrap().join("a.md");
        fs::write(&real, content).unwrap();
        let original = Original::read(&real, 1000).unwrap();
        (dir, real, original)
    }

    #[test]
    fn what_came_since_the_reading_is_carried_over_or_stops_the_change() {
        let append = |real: &Path| _ = append(real, b"theirs\n");
        let begin = |real: &Path| _ = self::append(real, b"theirs");
        let rewrite = |real: &Path| fs::write(real, "theirs\n").unwrap();
        let swap = |real: &Path| safe_fs::write(real, b"a\n", None).unwrap();
        type Meddle<'a> = &'a dyn Fn(&Path);
        let cases: [(Meddle, &str, bool, &str); 7] = [
            (&append, "A\n", true, "A\ntheirs\n"),
            (&append, "a\nb\n", true, "a\ntheirs\nb\n"),
            (&begin, "A\n", true, "A\ntheirs"),
            (&rewrite, "A\n", false, "theirs\n"),
            (&rewrite, "a\nb\n", false, "theirs\n"),
            (&swap, "A\n", false, "a\n"),
            (&swap, "a\nb\n", false, "a\n"),
        ];
        for (meddle, new, is_done, expected) in cases {
            let (dir, real, original) = note("a\n");
            meddle(&real);
            assert_eq!(original.replace_with_bytes(&real, new.as_bytes(), None).unwrap(), is_done);
            assert_eq!(fs::read_to_string(&real).unwrap(), expected);
            assert!(!original.remove(&real).unwrap() && dir.path().read_dir().unwrap().count() == 1);
        }
    }

    #[test]
    fn a_file_that_is_kept_open_is_neither_replaced_nor_added_to() {
        let (_dir, real, original) = note("a\n");
        let _kept = File::options().write(true).open(&real).unwrap();
        for new in ["A\n", "a\nb\n"] {
            let refusal = original.replace_with_bytes(&real, new.as_bytes(), None).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::ResourceBusy);
        }
        assert_eq!(fs::read_to_string(&real).unwrap(), "a\n");
    }

    /// A reader can see half of a single write, where that crosses a page.
    #[test]
    fn a_line_that_is_half_written_at_the_exchange_stays_one_line() {
        let (_dir, real, original) = note("a\n");
        let (dir, name) = safe_fs::parent(&real, false).unwrap();
        let draft = Draft::write(&dir, b"A\n".as_slice(), None, None).unwrap();
        let mut theirs = File::options().append(true).open(&real).unwrap();
        theirs.write_all(b"milk\nbut").unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while is_at(&theirs, &dir, name).unwrap() {
                    std::thread::yield_now();
                }
                theirs.write_all(b"ter\n").unwrap();
                drop(theirs);
            });
            assert!(original.exchange_for(draft, &real, &dir, name).unwrap());
        });
        assert_eq!(fs::read_to_string(&real).unwrap(), "A\nmilk\nbutter\n");
    }

    #[test]
    fn no_line_of_a_program_that_writes_without_pause_is_lost() {
        let (_dir, real, _) = note("");
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for n in 0..3000 {
                    File::options().append(true).open(&real).unwrap().write_all(format!("{n}\n").as_bytes()).unwrap();
                    std::thread::sleep(Duration::from_micros(50));
                }
            });
            while !writer.is_finished() {
                let original = Original::read(&real, 1_000_000).unwrap();
                original
                    .replace(&real, [b"top\n", original.bytes.as_deref().unwrap()].concat().as_slice(), None)
                    .unwrap();
            }
        });
        let mut lines =
            Vec::from_iter(fs::read_to_string(&real).unwrap().lines().filter_map(|line| line.parse::<u32>().ok()));
        lines.sort();
        assert_eq!(lines, Vec::from_iter(0..3000));
    }
}
