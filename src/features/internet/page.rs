//! Fetches a page, and gives its text.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::{Captures, Regex};
use reqwest::Url;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::{
        fetch::{self, FetchLimits},
        people::viewer::Viewer,
    },
    features::documents::{MAX_FORWARDS, readable},
    sys::pattern::regex,
};

/// A long address, with millions of short links, would fill the memory.
const MAX_LINK_BYTES: usize = 5_000_000;

/// The target of a link, as the conversion writes it.
static TARGET: LazyLock<Regex> = LazyLock::new(|| regex(r"\]\((?:<([^>\n]*)>|((?:\\.|[^ )\n])+))"));

pub struct FetchedPage {
    /// Where the redirects have led.
    pub url: Url,
    /// As Markdown, with absolute links.
    pub text: String,
}

pub async fn fetch(viewer: Viewer, mut url: Url, limits: FetchLimits, stop: &CancellationToken) -> Result<FetchedPage> {
    for _ in 0..=MAX_FORWARDS {
        let Some(download) = stop.run_until_cancelled(fetch::get(&viewer, url, limits)).await else {
            bail!("The turn was stopped.")
        };
        let download = download?;
        let bytes = tokio::fs::read(download.file.path()).await?;
        let page = readable(viewer.clone(), bytes, download.url.path(), &download.content_type, stop).await?;
        if let Some(next) = page.next(&download.url) {
            fetch::check_redirect(&download.url, &next, limits.may_leave_host)?;
            url = next;
            continue;
        }
        let left_out = page.left_out.clone();
        let mut text = page.into_text()?;
        text.extend(left_out.map(|remark| format!("\n\n{remark}")));
        if download.content_type.is_html() || download.content_type.essence().ends_with("xml") {
            text = with_absolute_links(&text, &download.url);
        }
        return Ok(FetchedPage { url: download.url, text });
    }
    bail!("It forwards more than {MAX_FORWARDS} times.")
}

fn with_absolute_links(text: &str, base: &Url) -> String {
    let mut written = 0;
    let absolute = |found: &Captures| {
        if written > MAX_LINK_BYTES {
            return found[0].to_owned();
        }
        let target = found.get(1).or(found.get(2)).map_or("", |it| it.as_str()).replace('\\', "");
        let url = base.join(&target).ok().filter(|url: &Url| url.scheme() != "data");
        written += base.as_str().len() + target.len();
        format!("]({}", url.map(String::from).unwrap_or_default())
    };
    TARGET.replace_all(text, absolute).into()
}
