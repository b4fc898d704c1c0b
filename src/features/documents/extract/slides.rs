//! PowerPoint, by way of office_oxide's HTML.

use anyhow::Result;
use office_oxide::ir::{DocumentIR, Element, Paragraph, Section, TextSpan};

use super::{html, markup};

pub fn read(deck: DocumentIR) -> Result<Vec<String>> {
    let text = |mut elements: Vec<Element>| {
        name_pictures(&mut elements);
        let sections = vec![Section { elements, ..Section::default() }];
        let html = DocumentIR { sections, ..DocumentIR::default() }.to_html();
        // A bold first letter would hide its word from a search.
        html::fragment(&["<strong>", "</strong>", "<em>", "</em>"].iter().fold(html, |html, tag| html.replace(tag, "")))
    };
    let slide = |(number, mut slide): (usize, Section)| {
        let notes = text(slide.speaker_notes.take().unwrap_or_default())?;
        Ok(markup::slide(number, slide.hidden, &text(std::mem::take(&mut slide.elements))?, &notes))
    };
    (1..).zip(deck.sections).map(slide).collect()
}

/// The library would leave them out without a word.
fn name_pictures(elements: &mut [Element]) {
    for element in elements {
        match element {
            Element::Image(picture) if !picture.decorative => {
                let text = markup::placeholder("Picture", picture.alt_text.as_deref().unwrap_or_default());
                let content = vec![office_oxide::ir::InlineContent::Text(TextSpan { text, ..TextSpan::default() })];
                *element = Element::Paragraph(Paragraph { content, ..Paragraph::default() });
            }
            Element::TextBox(frame) => name_pictures(&mut frame.content),
            _ => {}
        }
    }
}
