//! What a tree of processes takes of the machine, as `/proc` tells it.

use std::fs;

use crate::sys::text;

#[derive(Default)]
pub struct ProcessUsage {
    pub processes: u64,
    /// Without mapped files, which the kernel can drop, and without space that is only reserved, as Node's is.
    pub memory_bytes: u64,
    /// To files and pipes alike.
    pub written_bytes: u64,
}

/// Of all below `root`. What ends meanwhile is left out. It blocks.
pub fn below(root: u32) -> ProcessUsage {
    let mut usage = ProcessUsage::default();
    let mut waiting = children(&root.to_string());
    while let Some(process) = waiting.pop() {
        usage.processes += 1;
        usage.memory_bytes += 1024 * sum(process, "status", &["RssAnon", "RssShmem", "VmSwap"]);
        // That includes its children that have ended.
        usage.written_bytes += sum(process, "io", &["wchar"]);
        waiting.extend(children(&process.to_string()));
    }
    usage
}

/// `process` is an id, or `self`.
pub fn children(process: &str) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|id| id.parse().ok()).collect()
}

fn sum(process: u32, file: &str, keys: &[&str]) -> u64 {
    // A process may have any bytes in its name.
    let bytes = fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
    let lines = text::decode(&bytes);
    let values = lines.lines().filter_map(|line| line.split_once(':')).filter(|(key, _)| keys.contains(key));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}
