//! Counts the tries of an input that a crash interrupted, so that an input that causes crashes is given up.
//! What has a row of its own, such as a task, counts there.

use anyhow::Result;

use super::{Db, facts::Fact};
use crate::engine::queue::turn::MAX_TRIES;

impl Db<'_> {
    /// Commit this before the work, and forget `tries` with its end. Returns how many came before this one.
    pub fn count_try(&self, tries: &Fact<u32>) -> Result<u32> {
        let before = self.fact(tries)?.unwrap_or(0);
        self.set_fact(tries, &MAX_TRIES.min(before + 1)).map(|()| before)
    }

    /// An orderly shutdown is no input's fault.
    pub fn forget_tries(&self) -> Result<()> {
        self.execute("DELETE FROM facts WHERE key GLOB 'tries/*'", []).map(drop)
    }
}

/// How often work on an input has begun without ending.
pub fn tries_of(kind: &str, id: i64) -> Fact<u32> {
    Fact::new(format!("tries/{kind}/{id}"))
}
