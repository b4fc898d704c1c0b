//! Hands freed memory back to the kernel, which glibc's allocator rarely does by itself.

/// For the end of a piece of work after which Evie may be idle for long.
pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own lock, and touches only pages that are free.
    unsafe {
        libc::malloc_trim(0);
    }
}
