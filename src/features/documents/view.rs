//! What the agent gets when it reads a document.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::extract::table;
use crate::{
    engine::{people::viewer::Viewer, tools::files::View},
    features::documents,
    sys::format::Format,
};

/// One read gives whole pages up to about this.
const MAX_BYTES: usize = 20_000;
/// A scanner may stamp a page number or its own name on a page.
const MIN_LETTERS: usize = 25;

/// From `page` on, which counts from 1.
pub async fn document(
    viewer: Viewer,
    real: PathBuf,
    format: Format,
    page: usize,
    stop: &CancellationToken,
) -> Result<View> {
    if format == Format::Heic {
        return Ok(View { content: documents::picture(viewer, real, format, page, stop).await?, remark: None });
    }
    let pages = documents::pages(viewer.clone(), real.clone(), format, stop).await?;
    let total = pages.len();
    let first = pages.get(page - 1).with_context(|| format!("It has no page {page}; the last is {total}."))?;
    let is_scan =
        |text: &str| format == Format::Pdf && text.chars().filter(|c| c.is_alphanumeric()).count() < MIN_LETTERS;
    let go_on =
        |last: usize| if last < total { format!(" For more, read it with page={}.", last + 1) } else { String::new() };
    if is_scan(first) {
        let its_text = if first.is_empty() { String::new() } else { format!(" Its only text is: {first}") };
        let remark = format!("Page {page} of {total} is a picture.{}{its_text}", go_on(page));
        return Ok(View { content: documents::picture(viewer, real, format, page, stop).await?, remark: Some(remark) });
    }
    let mut text = String::new();
    // A table that goes on from an earlier page gets its heading again.
    let earlier = pages.get(..page - 1).unwrap_or_default().join("\n");
    let mut table_header = if first.starts_with('|') { table::header_at_end(&earlier) } else { None };
    let mut last = page;
    for (number, own) in (page..).zip(pages.iter().skip(page - 1)) {
        if number > page && text.len() + own.len() > MAX_BYTES {
            break;
        }
        let hint = if is_scan(own) { format!(", a picture: see it with page={number}") } else { String::new() };
        let heading = if total > 1 { format!("[Page {number}{hint}]\n") } else { String::new() };
        text += &format!("{heading}{}{own}\n\n", table_header.take().unwrap_or_default());
        last = number;
    }
    let remarks = [
        (total > 1).then(|| format!("Pages {page} to {last} of {total}.{}", go_on(last))),
        text.trim().is_empty().then(|| "It holds no text.".into()),
        (format == Format::Html).then(|| "For its source, read it with page=0.".into()),
    ];
    Ok(View {
        content: text.trim_end().into(),
        remark: remarks.into_iter().flatten().reduce(|all, next| all + " " + &next),
    })
}
