//! A text in the pieces that a search returns.

/// Paragraphs are joined up to about this size, and longer ones are cut.
const USUAL_BYTES: usize = 500;
const MAX_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Passage {
    /// The line that it starts on, or the page of a document, from 1.
    pub position: usize,
    pub heading: String,
    pub text: String,
}

/// `heading_at` is asked with the number of each line, from 0.
pub fn split<'a>(text: &str, heading_at: impl Fn(usize) -> Option<&'a str>) -> Vec<Passage> {
    let mut passages: Vec<Passage> = Vec::new();
    let mut heading = "";
    let mut must_break = true;
    let mut begins_paragraph = true;
    for (number, line) in text.lines().enumerate() {
        if let Some(new) = heading_at(number) {
            heading = new;
            must_break = true;
        }
        for piece in pieces(line.trim_end()) {
            let limit = if begins_paragraph { USUAL_BYTES } else { MAX_BYTES };
            match passages.last_mut().filter(|last| !must_break && last.text.len() + piece.len() < limit) {
                Some(last) => last.text.extend(["\n", piece]),
                None => passages.push(Passage { position: number + 1, heading: heading.into(), text: piece.into() }),
            }
            must_break = false;
        }
        begins_paragraph = line.trim().is_empty();
    }
    passages
}

/// A long line is cut at spaces, where it has any.
fn pieces(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = line.floor_char_boundary(MAX_BYTES);
        let space = line.get(..most)?.rfind(' ').filter(|at| most < line.len() && *at > 0);
        let (piece, rest) = line.split_at_checked(space.unwrap_or(most))?;
        line = rest.trim_start();
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
