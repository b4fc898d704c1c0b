//! Hashes for names and comparisons. Many are stored, so the function must never change.

use sha2::{Digest, Sha256};

/// In hex.
pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

/// For a set that is only asked whether it has something.
pub fn short(content: impl AsRef<[u8]>) -> i64 {
    Sha256::digest(content).first_chunk().copied().map_or(0, i64::from_le_bytes)
}
