//! What `pdftotext` misses. It reads what is typed into a form, but a tick is only a drawing.

use anyhow::Result;
use lopdf::{Dictionary, Document, Object, ObjectId, Stream, dictionary};
use serde::{Deserialize, Serialize};

use super::markup;

/// Of a field that inherits its kind.
const MAX_PARENTS: usize = 20;
const PUSH_BUTTON: i64 = 1 << 16;
const DROP_DOWN: i64 = 1 << 17;

pub struct SpeltOut {
    /// In it, each box is the text `[x]` or `[_]`, and so stands beside its label. `None` if there is no box.
    pub copy: Option<Vec<u8>>,
    pub remarks: Vec<Remark>,
}

/// A sticky note, or what is chosen in a list.
#[derive(Serialize, Deserialize)]
pub struct Remark {
    /// From 1.
    pub page: usize,
    pub text: String,
}

pub fn spell_out_boxes(pdf: &[u8]) -> Result<SpeltOut> {
    let document = Document::load_mem(pdf)?;
    let mut remarks = Vec::new();
    for (number, page) in document.get_pages() {
        let texts = document.get_page_annotations(page).into_iter().flatten().filter_map(|it| remark(&document, it));
        remarks.extend(texts.map(|text| Remark { page: number as usize, text }));
    }
    Ok(SpeltOut { copy: with_boxes_as_text(document)?, remarks })
}

fn inherited<'a>(document: &'a Document, widget: &'a Dictionary, key: &[u8]) -> Option<&'a Object> {
    let fields = std::iter::successors(Some(widget), |field| document.get_dict_in_dict(field, b"Parent").ok());
    fields.take(MAX_PARENTS).find_map(|field| field.get_deref(key, document).ok())
}

fn flags(document: &Document, widget: &Dictionary) -> i64 {
    inherited(document, widget, b"Ff").and_then(|flags| flags.as_i64().ok()).unwrap_or_default()
}

fn remark(document: &Document, annotation: &Dictionary) -> Option<String> {
    let get = |key: &[u8]| inherited(document, annotation, key);
    let text = |object| lopdf::decode_text_string(object).ok().filter(|text| !text.trim().is_empty());
    match annotation.get(b"Subtype").and_then(Object::as_name).ok()? {
        // A list shows all its choices, and the chosen ones only by a colour.
        b"Widget" if get(b"FT")?.as_name().ok()? == b"Ch" && flags(document, annotation) & DROP_DOWN == 0 => {
            let value = get(b"V")?;
            let chosen = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(text);
            let list = get(b"TU").or(get(b"T")).and_then(text).unwrap_or_default();
            Some(markup::placeholder(&format!("Chosen in the list {list}"), &Vec::from_iter(chosen).join(", ")))
        }
        b"Text" | b"Highlight" | b"StrikeOut" | b"Underline" => Some(markup::comment(None, &text(get(b"Contents")?)?)),
        _ => None,
    }
}

fn with_boxes_as_text(mut document: Document) -> Result<Option<Vec<u8>>> {
    let state = |(id, object): (&ObjectId, &Object)| Some((*id, is_ticked(&document, object.as_dict().ok()?)?));
    let boxes = Vec::from_iter(document.objects.iter().filter_map(state));
    if boxes.is_empty() || document.is_encrypted() {
        return Ok(None);
    }
    let [empty, ticked] = ["[_]", "[x]"].map(|text| document.add_object(drawing(text)));
    for (id, is_ticked) in boxes {
        let widget = document.get_object_mut(id)?.as_dict_mut()?;
        // As a stamp, it is not drawn anew from the form's values.
        let mut stamp = dictionary! {
            "Type" => "Annot",
            "Subtype" => "Stamp",
            "AP" => dictionary! { "N" => if is_ticked { ticked } else { empty } },
        };
        for key in ["Rect", "F"] {
            widget.get(key.as_bytes()).into_iter().for_each(|value| stamp.set(key, value.clone()));
        }
        *widget = stamp;
    }
    let mut copy = Vec::new();
    document.save_to(&mut copy)?;
    Ok(Some(copy))
}

/// `None` if it is no check box or radio button.
fn is_ticked(document: &Document, widget: &Dictionary) -> Option<bool> {
    let inherited = |key: &[u8]| inherited(document, widget, key);
    if !widget.has(b"Rect") || inherited(b"FT")?.as_name().ok()? != b"Btn" || flags(document, widget) & PUSH_BUTTON != 0
    {
        return None;
    }
    // A viewer draws the state that the widget names. Without one, it draws the field's value.
    let state = widget.get_deref(b"AS", document).ok().or_else(|| inherited(b"V"));
    let state = state.and_then(|state| state.as_name().ok()).filter(|state| *state != b"Off");
    let drawings = document.get_dict_in_dict(widget, b"AP").and_then(|all| document.get_dict_in_dict(all, b"N"));
    Some(state.is_some_and(|state| drawings.ok().is_none_or(|drawings| drawings.has(state))))
}

/// It is scaled to fit the box.
fn drawing(text: &str) -> Stream {
    let font = dictionary! { "Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica" };
    let form = dictionary! {
        "Type" => "XObject",
        "Subtype" => "Form",
        "BBox" => vec![0.into(), 0.into(), 12.into(), 12.into()],
        "Resources" => dictionary! { "Font" => dictionary! { "F" => font } },
    };
    Stream::new(form, format!("BT /F 10 Tf 0 3 Td ({text}) Tj ET").into())
}
