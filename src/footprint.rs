//! Keeps an idle Evie small.

/// With one arena, freed memory can go back to the kernel. Call it before any thread starts.
pub fn use_one_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number in the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub fn shrink() {
    trim_heap();
    unmap_code();
}

fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns free pages to the kernel.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Lets go of the program's own code and constants. A turn has most of them mapped in, and waiting
/// needs few. They become ordinary page cache, and come back when they are next used.
fn unmap_code() {
    unsafe extern "C" fn release(object: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the loader describes its own mappings. A segment that is never written holds only
        // what the file holds, and pages that it shares with a neighbour are left out.
        unsafe {
            let object = &*object;
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            for segment in
                segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0)
            {
                let start = (object.dlpi_addr + segment.p_vaddr) as usize;
                let (start, end) = (start.next_multiple_of(page), (start + segment.p_filesz as usize) / page * page);
                libc::madvise(start as *mut libc::c_void, end.saturating_sub(start), libc::MADV_DONTNEED);
            }
        }
        // The first object is the program; libraries are shared with others anyway.
        1
    }
    // SAFETY: `release` has the signature that the loader expects.
    unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
}
