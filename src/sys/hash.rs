//! Hashes for names and comparisons. Many are stored, so the function must never change.

use sha2::{Digest, Sha256};

/// In hex.
pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}
