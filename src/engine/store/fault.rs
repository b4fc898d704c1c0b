//! What kind of error it is, and so whether trying again can help.

use std::{fmt, path::Path};

use rusqlite::ErrorCode::*;

/// The database cannot be used until somebody mends it. It reads as what happened, and the way back.
#[derive(Clone, Debug)]
pub struct Damaged(pub String);

impl Damaged {
    pub fn new(path: &Path, what: &str) -> Self {
        Self(format!(
            "the database {} is damaged ({what}). Start Evie again, and she goes back to last night's copy. If she \
             has none, restore a backup with `evie restore`. Without one, move evie.db and its -wal and -shm files \
             away: she then starts with the notes whole, but without reminders and Undo",
            path.display()
        ))
    }
}

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Damaged {}

/// Says what to do about damage, which becomes a [`Damaged`], and about a full disk.
pub fn with_remedy(error: anyhow::Error, path: &Path) -> anyhow::Error {
    match code(&error) {
        Some(DatabaseCorrupt | NotADatabase) => Damaged::new(path, &error.root_cause().to_string()).into(),
        Some(DiskFull) => error.context(format!("the disk with {} is full; make room on it", path.display())),
        _ => error,
    }
}

fn code(error: &anyhow::Error) -> Option<rusqlite::ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

/// The disk is full, busy or away. The same step may work later.
pub fn is_passing(error: &anyhow::Error) -> bool {
    matches!(
        code(error),
        Some(DiskFull | SystemIoFailure | DatabaseBusy | DatabaseLocked | OutOfMemory | CannotOpen | ReadOnly)
    )
}

/// The step itself is at fault, and will fail each time.
pub fn is_lasting(error: &anyhow::Error) -> bool {
    !is_passing(error) && !error.is::<Damaged>() && !matches!(code(error), Some(DatabaseCorrupt | NotADatabase))
}
