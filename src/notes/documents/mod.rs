//! The text and pictures of documents. Each conversion runs in a confined child, on a copy, with limits.

pub mod extract;
pub mod feed;
pub mod view;
pub mod web;

use std::{
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::{
    config::Config,
    domain::{layout, setup::agent::Agent},
    guard::{Home, Paths, Rights, Support, shell},
    sys::{blocking, disk, safe_fs, text},
};

const MAX_FILE_BYTES: u64 = 100_000_000;
const MAX_OUTPUT_BYTES: u64 = 20_000_000;
const MAX_TIME: Duration = Duration::from_secs(60);
/// In KB: 1 GB of memory, and files a little over [`MAX_OUTPUT_BYTES`].
const LIMITS: &str = "ulimit -d 1000000 -f 20000";
/// bash's code for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// The programs that conversions run, and what to install for each.
pub const PROGRAMS: [(&str, &str); 3] =
    [("pdftotext", "poppler-utils"), ("pdftoppm", "poppler-utils"), ("heif-convert", "libheif-examples")];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Pdf,
    /// Word, PowerPoint, and OpenDocument's text and slides: XML in a zip file.
    Office,
    Spreadsheet,
    Html,
    /// HTML from the web, of which only the article is wanted.
    Page,
    /// RSS, Atom or JSON Feed.
    Feed,
    /// The same, as JSON: a list of [`feed::FeedItem`].
    Items,
    Heic,
}

/// It is not the document's fault, so a later try may work.
#[derive(Debug)]
pub struct NotTried(String);

impl fmt::Display for NotTried {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Format {
    pub fn by_name(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "pdf" => Self::Pdf,
            "docx" | "docm" | "pptx" | "odt" | "odp" => Self::Office,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Spreadsheet,
            "html" | "htm" | "xhtml" => Self::Html,
            "heic" | "heif" => Self::Heic,
            _ => return None,
        })
    }
}

/// The text of each page. A format without pages is cut into some.
pub async fn pages(
    config: Arc<Config>,
    real: PathBuf,
    format: Format,
    stop: &CancellationToken,
) -> Result<Vec<String>> {
    let name = format!("{format:?}").to_lowercase();
    let (program, arguments) = match format {
        Format::Pdf => (PathBuf::from("pdftotext"), vec!["-layout", "-enc", "UTF-8", "input", "output"]),
        _ => (std::env::current_exe()?, vec!["extract", &name, "input", "output"]),
    };
    let text = text::decode_file(&convert(config, real, &program, &arguments, "output", stop).await?);
    // The layout keeps a table's rows together. Two spaces are enough to tell its columns apart.
    let tidy =
        |line: &str| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join("  ");
    let page = |page: &str| match format {
        Format::Pdf => page.lines().map(tidy).collect::<Vec<_>>().join("\n").trim().to_owned(),
        _ => page.trim().to_owned(),
    };
    Ok(text.split_terminator(extract::PAGE_END).map(page).collect())
}

/// A page of a PDF, or a HEIC photo, as JPEG.
pub async fn picture(
    config: Arc<Config>,
    real: PathBuf,
    format: Format,
    page: usize,
    stop: &CancellationToken,
) -> Result<Vec<u8>> {
    let page = page.to_string();
    let (program, arguments) = match format {
        Format::Pdf => ("pdftoppm", vec!["-jpeg", "-scale-to", "1600", "-singlefile", "-f", &page, "input", "output"]),
        _ => ("heif-convert", vec!["-q", "80", "input", "output.jpg"]),
    };
    convert(config, real, program.as_ref(), &arguments, "output.jpg", stop).await
}

/// Runs `program` in a folder that holds only a copy of `real`, named `input`. Returns what it wrote to `output`.
async fn convert(
    config: Arc<Config>,
    real: PathBuf,
    program: &Path,
    arguments: &[&str],
    output: &str,
    stop: &CancellationToken,
) -> Result<Vec<u8>> {
    let name = program.to_string_lossy();
    let is_missing = |(known, package): &(&str, &str)| {
        (*known == name)
            .then(|| NotTried(format!("This needs {known}, which is not installed. On Debian it is in {package}.")))
    };
    let (folder, command) = blocking::run(move || prepare(&config, &real)).await??;
    let arguments: Vec<_> = [&*name].into_iter().chain(arguments.iter().copied()).collect();
    let finished = shell::run(command, &format!("{LIMITS} && exec \"$@\""), &arguments, MAX_TIME, None, stop).await?;
    let said = finished.output.to_lowercase();
    match finished.code {
        Some(0) => {}
        Some(NOT_FOUND) => {
            let replaced = NotTried("Evie's program has been replaced. Restart her.".into());
            bail!(PROGRAMS.iter().find_map(is_missing).unwrap_or(replaced));
        }
        None if stop.is_cancelled() => bail!(NotTried("Reading it was stopped.".into())),
        None => bail!("Reading it took longer than the limit of a minute. Ask for a shorter version."),
        Some(_) if said.contains("password") => bail!("It is locked with a password. Ask for a copy without one."),
        Some(129..) => bail!("It holds more than can be read: the limits are 20 MB of text and 1 GB of memory."),
        Some(_) => bail!("It is damaged, or not what its name says. Ask for another copy."),
    }
    let output = output.to_owned();
    let read = move || {
        let work = safe_fs::real_path(folder.path())?.join("tmp");
        // Of a file with several pictures, each is written under a number.
        let first = |_| safe_fs::read(&work.join("output-1.jpg"), MAX_OUTPUT_BYTES);
        safe_fs::read(&work.join(output), MAX_OUTPUT_BYTES).or_else(first).context("Nothing could be read from it")
    };
    blocking::run(read).await?
}

/// The child is confined as an agent's shell would be whose workspace is the new folder.
fn prepare(config: &Config, real: &Path) -> Result<(TempDir, tokio::process::Command)> {
    let file = safe_fs::open(real, OFlags::RDONLY).with_context(|| format!("Cannot read {}", real.display()))?;
    let bytes = file.metadata()?.len();
    ensure!(
        bytes <= MAX_FILE_BYTES,
        "It is larger than the limit of 100 MB for a document. Ask for a smaller version."
    );
    let has_room = disk::has_room(&config.state_dir, bytes + MAX_OUTPUT_BYTES);
    ensure!(has_room, NotTried("Evie's disk has no room for converting it.".into()));
    // After a kill, it is pruned as the shell's temp directories are.
    let homes = config.state_dir.join(layout::HOMES);
    safe_fs::private_dir(&homes)?;
    let folder = TempDir::with_prefix_in("+document-", homes)?;
    let work = safe_fs::real_path(folder.path())?.join("tmp");
    safe_fs::private_dir(&work)?;
    std::io::copy(&mut file.take(MAX_FILE_BYTES), &mut File::create_new(work.join("input"))?)?;

    let mut agent = Agent::new(work.clone());
    agent.sandbox.read.push(std::env::current_exe()?);
    let home = Home { dir: work.clone(), temp: work };
    let rights = Rights {
        paths: Paths::of(config, &agent),
        home,
        read_only: true,
        network: false,
        no_links_or_modes: false,
        support: Support::probe(config),
    };
    Ok((folder, shell::prepare(config, &agent, Some(rights))?))
}
