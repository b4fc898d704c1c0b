//! The text and pictures of documents. Each conversion runs in a confined child, on a copy, with limits.

mod extract;
mod feed;
mod hooks;
mod letter;
mod mail_body;
mod readable;
#[cfg(test)]
mod tests;
mod view;

use std::{
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use self::extract::form::Remark;
use crate::{
    engine::{
        config::agent::Agent,
        feature::Feature,
        layout,
        people::viewer::Viewer,
        policy::{
            paths::{self, probe_sandbox},
            shell,
        },
    },
    sys::{
        blocking, disk,
        format::Format,
        safe_fs,
        sandbox::{SandboxRules, home::Home},
        scratch, text,
    },
};

pub use self::{
    extract::{
        Unreadable,
        form::{SpeltOut, spell_out_boxes},
        text,
    },
    feed::FeedItem,
    letter::{MailAttachment, attachments, parse_letter, people},
    mail_body::preview,
    readable::{MAX_FORWARDS, readable, source, with_declared_charset},
};

pub const FEATURE: Feature = Feature { hooks: Some(&hooks::DocumentsHooks), ..Feature::EMPTY };

/// Goes up when the same file gives another text.
pub const READER_VERSION: u32 = 2;
const MAX_FILE_BYTES: u64 = 100_000_000;
const MAX_OUTPUT_BYTES: u64 = 20_000_000;
const MAX_TIME: Duration = Duration::from_secs(60);
/// In KB: 1 GB of memory, and files a little over [`MAX_OUTPUT_BYTES`].
const LIMITS: &str = "ulimit -d 1000000 -f 20000";
/// bash's code for a program that it cannot find.
const NOT_FOUND: i32 = 127;

const NO_ROOM: &str = "Evie's disk has no room for reading it.";
/// What the script for a PDF prints if it has had to leave the boxes as they were.
const BOXES_FAILED: &str = "boxes not spelt out";

/// A program that conversions run.
pub struct Program {
    /// The first that is installed is used. libheif has renamed its own.
    pub names: &'static [&'static str],
    /// On Debian.
    pub package: &'static str,
}

const PDF_TO_TEXT: Program = Program { names: &["pdftotext"], package: "poppler-utils" };
const PDF_TO_PICTURE: Program = Program { names: &["pdftoppm"], package: "poppler-utils" };
const HEIC_TO_JPEG: Program = Program { names: &["heif-dec", "heif-convert"], package: "libheif-examples" };
pub const PROGRAMS: [Program; 3] = [PDF_TO_TEXT, PDF_TO_PICTURE, HEIC_TO_JPEG];

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (on Debian in {})", self.names.join(" or "), self.package)
    }
}

/// It is not the document's fault, so a later try may work.
#[derive(Debug)]
pub struct NotTried(String);

impl fmt::Display for NotTried {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The text of each page. A format without pages is cut into some.
pub async fn pages(viewer: Viewer, real: PathBuf, format: Format, stop: &CancellationToken) -> Result<Vec<String>> {
    let name = format!("{format:?}").to_lowercase();
    let (script, program) = match format {
        // The layout keeps each number of a table under its heading.
        Format::Pdf => (
            format!(
                r#""$evie" spell-out-boxes input || echo {BOXES_FAILED}; exec "$program" -layout -enc UTF-8 input output"#
            ),
            Some(PDF_TO_TEXT),
        ),
        _ => (format!(r#"exec "$evie" extract {name} input output"#), None),
    };
    let Converted { bytes, said } = convert(viewer, real, &script, program, "output", stop).await?;
    let text = text::decode_file(&bytes);
    let mut pages =
        Vec::from_iter(text.split_terminator(extract::PAGE_END).map(|it| it.trim_end().trim_matches('\n').to_owned()));
    for Remark { page, text } in said.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        pages.get_mut(page.wrapping_sub(1)).into_iter().for_each(|page| *page += &format!("\n{text}"));
    }
    if let Some(first) = pages.iter_mut().find(|page| !page.is_empty())
        && said.contains(BOXES_FAILED)
    {
        first.insert_str(0, "[If this is a form, its ticks are missing here.]\n");
    }
    Ok(pages)
}

/// All pages of what is in no file.
pub async fn text_of(viewer: Viewer, bytes: Vec<u8>, format: Format, stop: &CancellationToken) -> Result<String> {
    ensure!(disk::has_room(&viewer.config.state_dir, bytes.len() as u64), NotTried(NO_ROOM.into()));
    let cache = viewer.config.state_dir.join(layout::CACHE);
    safe_fs::private_dir(&cache)?;
    let file = scratch::file(cache, "tmp-download-", bytes).await?;
    let mut text = String::new();
    let pages = pages(viewer, safe_fs::real_path(file.path())?, format, stop).await?;
    let has_text = pages.iter().any(|page| !page.is_empty());
    for (number, mut page) in (1..).zip(pages) {
        if format == Format::Pdf && has_text && page.is_empty() {
            page = format!("[Page {number} has no text. To see it as a picture, save the file and read that.]");
        }
        let is_in_table = page.starts_with('|') && text.ends_with('|');
        text += &format!("{}{page}", if is_in_table { "\n" } else { "\n\n" });
    }
    Ok(text.trim_start_matches('\n').into())
}

/// A page of a PDF, or a HEIC photo, as JPEG.
pub async fn picture(
    viewer: Viewer,
    real: PathBuf,
    format: Format,
    page: usize,
    stop: &CancellationToken,
) -> Result<Vec<u8>> {
    let (arguments, program) = match format {
        Format::Pdf => (format!("-jpeg -scale-to 1600 -singlefile -f {page} input output"), PDF_TO_PICTURE),
        _ => ("-q 80 input output.jpg".into(), HEIC_TO_JPEG),
    };
    let script = format!(r#"exec "$program" {arguments}"#);
    Ok(convert(viewer, real, &script, Some(program), "output.jpg", stop).await?.bytes)
}

struct Converted {
    bytes: Vec<u8>,
    /// What the script has printed.
    said: String,
}

/// Runs `script` in a folder that holds only a copy of `real`, named `input`. Returns what it wrote to `output`.
/// It can use the variables `evie` and `program`.
async fn convert(
    viewer: Viewer,
    real: PathBuf,
    script: &str,
    program: Option<Program>,
    output: &str,
    stop: &CancellationToken,
) -> Result<Converted> {
    let state_dir = viewer.config.state_dir.clone();
    let (folder, command) = blocking::run(move || prepare(&viewer, &real)).await??;
    let evie = std::env::current_exe()?;
    let evie = evie.to_string_lossy();
    let names = program.as_ref().map(|program| program.names).unwrap_or_default();
    let arguments = [&[&*evie], names].concat();
    let find = format!(r#"evie=$1; shift; for program; do type -P "$program" >/dev/null && break; done; {LIMITS}"#);
    let finished = shell::run(command, &format!("{find} || exit; {script}"), &arguments, MAX_TIME, None, stop).await?;
    match (finished.code, program) {
        (Some(0), _) => {}
        (Some(NOT_FOUND), Some(program)) => bail!(NotTried(format!("This needs {program}, which is not installed."))),
        (Some(NOT_FOUND), None) => bail!(NotTried("Evie's program has been replaced. Restart her.".into())),
        (None, _) if stop.is_cancelled() => bail!(NotTried("Reading it was stopped.".into())),
        (None, _) => bail!("Reading it took longer than the limit of a minute. Ask for a shorter version."),
        (Some(code), None) if let Some(refusal) = Unreadable::of_code(code) => bail!(refusal),
        (Some(_), Some(_)) if finished.output.contains("Incorrect password") => bail!(Unreadable::Locked),
        (Some(_), _) if !disk::has_room(&state_dir, 0) => bail!(NotTried(NO_ROOM.into())),
        (Some(129..), _) => bail!("It holds more than can be read: the limits are 20 MB of text and 1 GB of memory."),
        (Some(_), _) => bail!("It is damaged, or not what its name says. Ask for another copy."),
    }
    let output = output.to_owned();
    let read = move || {
        let work = safe_fs::real_path(folder.path())?.join("tmp");
        // Of a file with several pictures, each is written under a number.
        let first = |_| safe_fs::read(&work.join("output-1.jpg"), MAX_OUTPUT_BYTES);
        safe_fs::read(&work.join(output), MAX_OUTPUT_BYTES).or_else(first).context("Nothing could be read from it")
    };
    Ok(Converted { bytes: blocking::run(read).await??, said: finished.output })
}

/// The child is confined as an agent's shell would be whose workspace is the new folder.
fn prepare(viewer: &Viewer, real: &Path) -> Result<(TempDir, tokio::process::Command)> {
    let file = safe_fs::open(real, OFlags::RDONLY).with_context(|| format!("Cannot read {}", real.display()))?;
    let bytes = file.metadata()?.len();
    ensure!(
        bytes <= MAX_FILE_BYTES,
        "It is larger than the limit of 100 MB for a document. Ask for a smaller version."
    );
    let has_room = disk::has_room(&viewer.config.state_dir, bytes + MAX_OUTPUT_BYTES);
    ensure!(has_room, NotTried(NO_ROOM.into()));
    // After a kill, it is pruned as the shell's temp directories are.
    let homes = viewer.config.state_dir.join(layout::HOMES);
    safe_fs::private_dir(&homes)?;
    let folder = TempDir::with_prefix_in("+document-", homes)?;
    let work = safe_fs::real_path(folder.path())?.join("tmp");
    safe_fs::private_dir(&work)?;
    std::io::copy(&mut file.take(MAX_FILE_BYTES), &mut File::create_new(work.join("input"))?)?;

    let mut agent = Agent::new(work.clone());
    agent.sandbox.read.push(std::env::current_exe()?);
    let home = Home { dir: work.clone(), temp: work };
    let rights = SandboxRules {
        paths: paths::of(viewer, &agent),
        home,
        read_only: true,
        network: false,
        no_links_or_modes: false,
        support: probe_sandbox(viewer),
    };
    Ok((folder, shell::prepare(viewer, &agent, Some(rights))?))
}
