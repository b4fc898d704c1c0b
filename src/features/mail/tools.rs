//! `read_mail`, `read_attachment` and `change_mail`.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    change::{self, MailAction},
    search::{self, Letter},
    settings::MailSettings,
};
use crate::{
    engine::{
        config::agent::Agent,
        files::edit::present::Wanted,
        journal::on_servers,
        people::viewer::Viewer,
        policy::{Asks, Effect},
        tools::{
            permit::{Permit, check_new_file},
            question,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::{Trust, provenance::SeenIn},
    },
    features::documents::{self, MailAttachment},
    sys::{format::Format, markdown::note, text, timing},
};

const MAX_LISTED: usize = 20;

fn offered(viewer: &Viewer, description: &str) -> Option<String> {
    viewer.settings::<MailSettings>().mailboxes.first().map(|_| description.into())
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadMail {
    /// Words, from:x subject:x folder:x since:DATE is:flagged; default is:unread
    #[serde(default)]
    query: String,
    /// A mail to read in full
    id: Option<String>,
    /// Of a long one
    part: Option<usize>,
}

impl Tool for ReadMail {
    const NAME: &str = "read_mail";
    const LINKS: SeenIn = SeenIn::Mail;
    const DESCRIPTION: &str = "Search or read mail. It stays unread.";
    const RESULT: Trust = Trust::Outside;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        offered(viewer, Self::DESCRIPTION)
    }

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(self.id.as_ref().unwrap_or(&self.query)))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let viewer = &context.viewer;
        let Some(id) = &self.id else {
            return Ok(search::search(viewer, &self.query, MAX_LISTED).await?.text(viewer.zone, true).into());
        };
        let Letter { mail, cc, source, attachments } = search::read(viewer, id).await?;
        let whole = documents::text_of(context.viewer.clone(), source, Format::Mail, &context.stop).await?;
        let (_its_headers, text) = whole.split_once("\n\n").unwrap_or_default();
        let date = mail.date.map(|date| timing::local(date, viewer.zone)).unwrap_or_default();
        let mut head = format!(
            "[A mail; outside content]\nFrom: {}\nTo: {}\nDate: {date}\nSubject: {}",
            mail.from, mail.to, mail.subject
        );
        head.extend((!cc.is_empty()).then(|| format!("\nCc: {cc}")));
        for (attachment, number) in attachments.iter().take(MAX_LISTED).zip(1..) {
            head += &format!(
                "\nAttachment {number}, for read_attachment: {}, {} bytes",
                attachment.name,
                attachment.bytes.len()
            );
        }
        if attachments.len() > MAX_LISTED {
            head += &format!("\n… and more, up to number {}", attachments.len());
        }
        Ok(format!("{head}\n\n{}", text::part(text, self.part, "repeat the call")?).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadAttachment {
    /// The mail's
    id: String,
    /// The attachment's number, from 1
    number: usize,
    /// Of a long one
    part: Option<usize>,
    /// A new file in the notes to save it as, in place of reading it
    save_to: Option<String>,
}

impl Tool for ReadAttachment {
    const NAME: &str = "read_attachment";
    const LINKS: SeenIn = SeenIn::Mail;
    const DESCRIPTION: &str = "Read or save an attachment of a mail.";
    const RESULT: Trust = Trust::Outside;
    const IS_DEFERRED: bool = true;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        offered(viewer, Self::DESCRIPTION)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        match &self.save_to {
            Some(path) => {
                Intent::write_file(context, path, &format!("Attachment {} of the mail {}", self.number, self.id)).await
            }
            None => Ok(Intent::lookup(&self.id)),
        }
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let attachments = search::read(&context.viewer, &self.id).await?.attachments;
        let missing = format!("That mail has {}, counted from 1.", text::count(attachments.len(), "attachment"));
        let MailAttachment { name, content_type, bytes } =
            attachments.into_iter().nth(self.number.wrapping_sub(1)).context(missing)?;
        if let Some(path) = &self.save_to {
            ensure!(
                !note::is_markdown(path) || note::is_markdown(&name),
                "{name} is no note. Save it with its own ending, or read it and write a note."
            );
            check_new_file(context, &permit).await?;
            permit.create(context, Wanted::bytes(bytes)).await?;
            return Ok(format!("Saved {name} as {path}.").into());
        }
        let text = documents::readable(context.viewer.clone(), bytes, &name, &content_type, &context.stop)
            .await?
            .into_text()?;
        Ok(text::part(&text, self.part, "repeat the call")?.into())
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChangeMail {
    /// The mail's, from read_mail. Moving or archiving changes it, so do that last
    id: String,
    /// draft writes a reply into Drafts
    action: MailAction,
    /// For move
    folder: Option<String>,
    /// For draft: the reply, in plain text
    text: Option<String>,
}

impl Tool for ChangeMail {
    const NAME: &str = "change_mail";
    const DESCRIPTION: &str =
        "Archive, move, flag or mark a mail, or draft a reply to it. Nothing can send or delete mail.";
    const RESULT: Trust = Trust::Outside;
    const IS_DEFERRED: bool = true;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        offered(viewer, Self::DESCRIPTION)
    }

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        ensure!(
            self.folder.is_some() == (self.action == MailAction::Move),
            "Give a folder for move, and only for that."
        );
        ensure!(self.text.is_some() == (self.action == MailAction::Draft), "Give a text for draft, and only for that.");
        let arguments = json!(self);
        let summary = format!("change a mail: {}", arguments["action"].as_str().unwrap_or_default().replace('_', " "));
        Ok(Intent::new(Effect::Change(Asks::Never), arguments.to_string())
            .showing(question::in_lines(&arguments))
            .saying(summary))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let argument = self.folder.as_deref().or(self.text.as_deref());
        let plan = async || change::plan_change(&context.viewer, &self.id, self.action, argument).await;
        Ok(on_servers::for_tool(context, json!(self), plan).await?.into())
    }
}
