//! Hands freed memory back to the kernel, which glibc's allocator rarely does by itself.

/// glibc would give each thread an arena of its own, and what is freed in one is of no use to another. Call this before
/// any thread starts.
pub fn use_one_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and only sets a number in the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// For the end of a piece of work after which Evie may be idle for long.
pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own lock, and touches only pages that are free.
    unsafe {
        libc::malloc_trim(0);
    }
}
