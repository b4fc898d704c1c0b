//! The back end's own `read`, `write` and `edit`. It works out their content, and the daemon opens the file.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    dispatcher::Dispatcher,
    permit::Permit,
    tool::{Audience, Intent, ToolContext},
};
use crate::{
    backends::{FileAccess, Response, image_type},
    notes::{
        Notes,
        documents::{
            Format,
            view::{self, View},
        },
        vault::Scope,
    },
    sys::blocking,
};

const HEAD_BYTES: u64 = 8000;
const NOT_READABLE: &str = "This is not UTF-8 text, a picture, or a PDF, Office, OpenDocument or HTML file, so it cannot \
    be read. Ask for it in one of those formats.";

impl Dispatcher {
    /// Returns the real path, by which the back end then reads and writes.
    pub(super) async fn open_file(&mut self, tool: &str, path: PathBuf, access: FileAccess) -> Result<String> {
        let found = match access {
            FileAccess::Write { .. } => None,
            _ => file_named(self.context(), path.clone()).await?,
        };
        let path = match found {
            // The model would go on to write a text file by its name alone, and so make a second.
            Some(found) if Format::by_name(&found).is_none_or(|format| format == Format::Html) => {
                bail!("There is no such file. Do you mean {}?", found.display())
            }
            found => found.unwrap_or(path),
        };
        let intent = match &access {
            FileAccess::Read => Intent::read_file(self.context(), path).await?,
            FileAccess::Write { change } | FileAccess::Edit { change } => {
                Intent::write_file(self.context(), path, change).await?
            }
        };
        let permit = self.authorise(tool, Audience::Trusted, intent).await?;
        if let FileAccess::Edit { .. } = access {
            // Reading and writing it as UTF-8 would destroy every accent of a Latin-1 note.
            let bytes = permit.read_file().await.unwrap_or_default();
            let advice = "The file is not UTF-8, so edit would damage it. Use bash, and keep its encoding.";
            ensure!(str::from_utf8(&bytes).is_ok(), advice);
        }
        let real = permit.path()?.to_owned();
        // A read that runs beside a write must not take the write's permit away.
        if permit.may_write() || !self.open_files.contains_key(&real) {
            self.open_files.insert(real.clone(), permit);
        }
        real.into_os_string().into_string().ok().context("The path is not UTF-8; use bash.")
    }

    pub(super) fn permit_for(&self, real: &Path) -> Result<&Permit> {
        self.open_files.get(real).context("Blocked. The path was not permitted.")
    }
}

/// The file in another folder that `path` means, if it is only a name.
pub(super) async fn file_named(context: &ToolContext, path: PathBuf) -> Result<Option<PathBuf>> {
    let agent = context.agent.clone();
    let find = move |notes: Notes| {
        let path = agent.workspace.join(path);
        if path.exists() {
            return Ok(None);
        }
        let scope = Scope::of(notes.config, &agent)?;
        let name = [&scope.base, &agent.workspace].into_iter().find_map(|base| path.strip_prefix(base).ok()?.to_str());
        Ok(name.map(|name| notes.file_named(&scope, name)).transpose()?.flatten().map(PathBuf::from))
    };
    context.notes.run(find).await
}

/// What `read` shows of a file. Page 0 is a document's source.
pub(super) async fn view(context: ToolContext, permit: Permit, page: usize) -> Result<Response> {
    let ToolContext { config, notes, agent, stop, .. } = &context;
    let (real, reader) = (permit.path()?, permit.clone());
    let read_head = move || {
        let mut head = Vec::new();
        reader.open_file()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        anyhow::Ok(head)
    };
    let head = blocking::run(read_head).await??;
    let format = match head.as_slice() {
        _ if image_type(&head).is_some() => None,
        [b'%', b'P', b'D', b'F', b'-', ..] => Some(Format::Pdf),
        [_, _, _, _, b'f', b't', b'y', b'p', b'h', b'e', b'i', ..] => Some(Format::Heic),
        _ => Format::by_name(real).filter(|format| *format != Format::Html || page > 0),
    };
    let view = match format {
        Some(format) => view::document(config.clone(), real.into(), format, page.max(1), stop).await?,
        None if head.contains(&0) && image_type(&head).is_none() => bail!(NOT_READABLE),
        None => View { content: permit.read_file().await?, remark: None },
    };
    let (agent, real) = (agent.clone(), real.to_owned());
    let backlinks = notes.run(move |notes| notes.backlinks(&agent, &real)).await;
    let backlinks =
        backlinks.inspect_err(|error| tracing::warn!("cannot look for backlinks: {error:#}")).unwrap_or_default();
    let remarks = view.remark.into_iter().chain(backlinks).map(|remark| format!("[{remark}]"));
    Ok(Response::File { content: view.content, remark: remarks.reduce(|first, second| format!("{first}\n{second}")) })
}
