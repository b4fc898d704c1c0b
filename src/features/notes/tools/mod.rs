//! The tools for notes, one in each file.

pub mod add_to_note;
pub mod copy_file;
pub mod delete_note;
pub mod move_note;
pub mod search_notes;
pub mod send_file;
