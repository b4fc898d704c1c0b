//! Hands freed memory back to the kernel, so that an idle Evie is small.
//!
//! glibc also keeps a cache of freed blocks for each thread, which pins pages all over the heap. Only the environment
//! can turn that off, so the image and the NixOS module set `GLIBC_TUNABLES`.

/// glibc can only return freed memory reliably from a single arena. Call this before any thread starts.
pub fn use_one_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and only sets a number in the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own lock, and touches only pages that are free.
    unsafe {
        libc::malloc_trim(0);
    }
}
