//! The back end's own `read`, `write` and `edit`. It works out their content, and the daemon opens the file.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    dispatcher::Dispatcher,
    permit::Permit,
    sharing,
    tool::{Audience, Intent, ToolContext},
};
use crate::{
    engine::{
        backend::event::{FileAccess, Response},
        files::{
            edit::{
                Editor,
                present::{Present, Wanted},
            },
            handle::Notes,
            known_lines::{Reader, Unseen},
            scope::Scope,
        },
        policy::Effect,
        trust::{Trust, provenance::Provenance, said},
    },
    sys::{
        blocking,
        format::Format,
        media::{self, Decoded},
        merge::{self, front_matter::repeats_a_key},
        text,
    },
};

const HEAD_BYTES: u64 = 8000;
const NOT_READABLE: &str = "This is not UTF-8 text, a picture, or a PDF, Office, OpenDocument, HTML or mail file, so it cannot \
    be read. Ask for it in one of those formats.";

const MAX_SHOWN_CHARS: usize = 4000;

/// A file that one of the three tools may use.
#[derive(Clone)]
pub struct OpenFile {
    pub permit: Permit,
    /// For `edit`: the content that it is given to work on.
    pub base: Option<Vec<u8>>,
    pub tool: String,
    /// It is to be written, and lies in the shared folder.
    pub is_shared: bool,
}

impl Dispatcher {
    /// Returns the real path, by which the back end then reads and writes.
    pub async fn open_file(&mut self, tool: &str, path: PathBuf, access: FileAccess) -> Result<String> {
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
        // Whose words it shares shows once the back end has worked out the content.
        let is_shared = matches!(intent.effect, Effect::Write { shared: Some(_), .. });
        let permit = self.authorise(tool, Audience::Trusted, intent.sharing(None)).await?;
        let mut base = None;
        if let FileAccess::Edit { .. } = access {
            // Reading and writing it as UTF-8 would destroy every accent of a Latin-1 note.
            let bytes = base.insert(permit.read_file().await?);
            let advice = "The file is not UTF-8, so edit would damage it. Use bash, and keep its encoding.";
            ensure!(str::from_utf8(bytes).is_ok(), advice);
        }
        let real = permit.path()?.to_owned();
        // A read that runs beside a write must not take the write's permit away.
        if permit.may_write() || !self.open_files.contains_key(&real) {
            self.open_files.insert(real.clone(), OpenFile { permit, base, tool: tool.into(), is_shared });
        }
        real.into_os_string().into_string().ok().context("The path is not UTF-8; use bash.")
    }

    /// Before `content` is written to a file that has been opened.
    pub async fn authorise_sharing(&mut self, file: &OpenFile, content: &str) -> Result<()> {
        if !file.is_shared || file.permit.is_approved {
            return Ok(());
        }
        let old = match &file.base {
            Some(base) => text::decode_file(base),
            None => text::decode_file(&file.permit.read_file().await.unwrap_or_default()),
        };
        let new = text::decode_file(content.as_bytes());
        let added = Vec::from_iter(said::additions(&old, &new).into_iter().map(|added| format!("+ {}", added.line)));
        let intent = Intent::write_file(self.context(), file.permit.path()?, &added.join("\n")).await?;
        let intent = intent.changing(self.context(), old, new).await?;
        if matches!(intent.effect, Effect::Write { shared: Some(Provenance::Composed), .. }) {
            self.authorise(&file.tool, Audience::Trusted, intent).await?;
        }
        Ok(())
    }

    pub fn opened(&self, real: &Path) -> Result<OpenFile> {
        self.open_files.get(real).cloned().context("Blocked. The path was not permitted.")
    }
}

/// The file in another folder that `path` means, if it is only a name.
pub async fn file_named(context: &ToolContext, path: PathBuf) -> Result<Option<PathBuf>> {
    sharing::check_reach(context, &path)?;
    let agent = context.agent.clone();
    let find = move |notes: Notes| {
        let path = agent.workspace.join(path);
        if path.exists() {
            return Ok(None);
        }
        let scope = Scope::of(notes.viewer, &agent)?;
        let name = [&scope.base, &agent.workspace].into_iter().find_map(|base| path.strip_prefix(base).ok()?.to_str());
        Ok(name
            .map(|name| notes.first_answer(|hooks| hooks.file_named(notes, &scope, name)))
            .transpose()?
            .flatten()
            .map(PathBuf::from))
    };
    context.notes.run(find).await
}

/// Neither `write` nor `edit` takes back what has been done since the agent read the file.
pub async fn write(
    context: ToolContext,
    reader: Reader,
    OpenFile { permit, base, .. }: OpenFile,
    content: Vec<u8>,
) -> Result<Response> {
    let agent = context.agent.clone();
    let write = move |editor: &Editor, real: &Path| match base {
        Some(base) => editor.edit(real, |now| {
            let merged = now.and_then(|now| merge::both(&base, now, &content));
            let merged = merged
                .context("Nothing was changed: somebody else has just changed those lines. Read the file again.")?;
            let doubles_a_key = repeats_a_key(&merged) && !now.is_some_and(repeats_a_key);
            ensure!(
                !doubles_a_key,
                "Nothing was changed: the front matter would have a key twice. Read the file again."
            );
            Ok(Wanted::bytes(merged))
        }),
        None => overwrite(editor, &Scope::of(editor.notes.viewer, &agent)?, &reader, real, &content),
    };
    permit.edit(&context, write).await?;
    let turn = context.task.root();
    Ok(context.notes.run(move |notes| notes.held_memory_remark(turn)).await?.map_or(Response::Done, Response::Text))
}

fn overwrite(editor: &Editor, scope: &Scope, reader: &Reader, real: &Path, content: &[u8]) -> Result<bool> {
    let notes = editor.notes;
    let check = |present: &Present| {
        if present.found.is_none() && notes.has_moved_under(reader, real)? {
            notes.remember_lines(reader, real, b"")?;
            bail!(
                "Nothing was written: the file has been moved since you read it. Find it with search_notes, and \
                 change it there. To begin a new file under this name, write again."
            );
        }
        let (now, unseen) = (present.bytes().unwrap_or_default(), notes.unseen(reader, real, present, content)?);
        if unseen == Unseen::default() {
            // A model writes neither a byte order mark nor CRLF, unless it means to.
            let text = str::from_utf8(content).ok().filter(|text| !text.contains('\r') && !now.contains(&0));
            return Ok(text.map_or(Wanted::bytes(content), |text| Wanted::bytes(text::in_style_of(now, text))));
        }
        if present.found.is_none() {
            notes.remember_lines(reader, real, b"")?;
            bail!("Nothing was written: the file is gone since you read it. If the user wants it back, write again.");
        }
        let refusal = "Nothing was written: the file has changed since you read it, and your text takes that back";
        let lists = [("Added; keep these", &unseen.added), ("Removed; leave these out", &unseen.removed)];
        let shown = String::from_iter(
            lists
                .into_iter()
                .filter(|(_, lines)| !lines.is_empty())
                .map(|(advice, lines)| format!("\n{advice}, unless the user wants otherwise:\n{}", lines.join("\n"))),
        );
        let may_show = !unseen.is_reordered
            && scope.includes(real)
            && notes.outside_files()?.trust_of(real) == Trust::Own
            && shown.chars().count() <= MAX_SHOWN_CHARS;
        ensure!(may_show, "{refusal}. Read all of it again, or use edit.");
        notes.remember_lines(reader, real, now)?;
        bail!("{refusal}.{shown}")
    };
    let is_changed = editor.write(real, check)?;
    if let Err(error) = notes.remember_lines(reader, real, content) {
        tracing::warn!("cannot remember what was written: {error:#}");
    }
    Ok(is_changed)
}

fn is_cut_by_pi(text: &[u8]) -> bool {
    text.len() > 50 * 1024 || text.iter().filter(|byte| **byte == b'\n').count() >= 2000
}

/// What `read` shows of a file. Page 0 is a document's source.
pub async fn view(
    context: ToolContext,
    reader: Reader,
    permit: Permit,
    page: usize,
    is_partial: bool,
) -> Result<Response> {
    let ToolContext { notes, agent, .. } = &context;
    let (real, own_permit) = (permit.path()?, permit.clone());
    let read_head = move || {
        let mut head = Vec::new();
        own_permit.open_file()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        anyhow::Ok(head)
    };
    let head = blocking::run(read_head).await??;
    let format = Format::of_file(&head, real).filter(|format| *format != Format::Html || page > 0);
    let (view, text) = match format {
        Some(format) => (document(&context, real, format, page.max(1)).await?, None),
        None if media::image_type(&head).is_some() => (View { content: permit.read_file().await?, remark: None }, None),
        None if media::is_text(&head) => {
            let bytes = permit.read_file().await?;
            let Decoded { text, is_whole } = media::decode(&bytes, None);
            (View { content: text.into(), remark: (!is_whole).then(|| media::NOT_UTF8.into()) }, Some(bytes))
        }
        None => bail!(NOT_READABLE),
    };
    let (agent, real) = (agent.clone(), real.to_owned());
    let look = move |notes: Notes| {
        let remembered = match text {
            Some(text) if is_partial || is_cut_by_pi(&text) => notes.remember_a_glimpse(&reader, &real),
            Some(text) => notes.remember_lines(&reader, &real, &text),
            None => Ok(()),
        };
        _ = remembered.inspect_err(|error| tracing::warn!("cannot remember what was read: {error:#}"));
        Ok((
            notes.outside_files()?.trust_of(&real),
            notes.first_answer(|hooks| hooks.about_a_file(notes, &agent, &real)),
        ))
    };
    let (trust, about) = notes.run(look).await?;
    if trust < Trust::Own {
        context.lower_trust(trust).await?;
    }
    let about =
        about.inspect_err(|error| tracing::warn!("a remark on a file is left out: {error:#}")).unwrap_or_default();
    let remarks = view.remark.into_iter().chain(about).map(|remark| format!("[{remark}]"));
    Ok(Response::File { content: view.content, remark: remarks.reduce(|first, second| format!("{first}\n{second}")) })
}

/// What `read` shows of a file.
pub struct View {
    /// Text, or a picture.
    pub content: Vec<u8>,
    /// What else the agent should know.
    pub remark: Option<String>,
}

async fn document(context: &ToolContext, real: &Path, format: Format, page: usize) -> Result<View> {
    for hooks in context.viewer.hooks() {
        if let Some(view) = hooks.view_document(context, real, format, page).await? {
            return Ok(view);
        }
    }
    bail!(NOT_READABLE)
}
