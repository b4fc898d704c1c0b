//! Has the linker pack the relocations, of which the loader otherwise reads 2 MB into memory at each start.

use std::{env, process::Command};

/// An earlier glibc cannot load such a program.
const FIRST_GLIBC: [u32; 2] = [2, 36];

fn glibc_version() -> Option<Vec<u32>> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let version = str::from_utf8(&output.stdout).ok()?.trim().strip_prefix("glibc ")?;
    version.split('.').map(|number| number.parse().ok()).collect()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_for_this_machine = env::var("HOST") == env::var("TARGET");
    if is_for_this_machine && glibc_version().is_some_and(|version| version[..] >= FIRST_GLIBC[..]) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
