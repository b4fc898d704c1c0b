//! The lines of a diff, for the front ends that colour them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DiffLine {
    /// Names the file whose changes follow.
    File,
    /// Says where in the file they are.
    Place,
    Added,
    Removed,
    Unchanged,
}

impl DiffLine {
    pub fn of(line: &str) -> Self {
        match line.chars().next() {
            Some('=') => Self::File,
            Some('@' | '\\') => Self::Place,
            Some('+') => Self::Added,
            Some('-') => Self::Removed,
            _ => Self::Unchanged,
        }
    }
}
