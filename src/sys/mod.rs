//! What any program needs from the machine: child processes, files, HTTP and text.

pub mod blocking;
pub mod clock;
pub mod disk;
pub mod hash;
pub mod http;
pub mod media;
pub mod memory;
pub mod outside;
pub mod portable;
pub mod process;
pub mod proxy;
pub mod random;
pub mod read_watch;
pub mod redact;
pub mod replace;
pub mod retry;
pub mod safe_fs;
pub mod scratch;
pub mod text;
pub mod tls;
