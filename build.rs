//! Asks the linker to pack the table of relocations, which takes 2 MB off the program and off its memory.

use std::env;

/// An older one cannot start such a program.
const FIRST_GLIBC: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_for_this_machine = env::var_os("HOST") == env::var_os("TARGET");
    if is_for_this_machine && glibc_version().as_slice() >= FIRST_GLIBC.as_slice() {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn glibc_version() -> Vec<u32> {
    unsafe extern "C" {
        safe fn gnu_get_libc_version() -> *const std::ffi::c_char;
    }
    // SAFETY: glibc returns a constant string that ends in a NUL.
    let version = unsafe { std::ffi::CStr::from_ptr(gnu_get_libc_version()) };
    version.to_string_lossy().split('.').map_while(|number| number.parse().ok()).collect()
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn glibc_version() -> Vec<u32> {
    Vec::new()
}
