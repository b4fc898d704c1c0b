//! The pages of a person's conversations.

pub mod entry;
pub mod live;
pub mod send;

use anyhow::Result;
use askama::Template;
use axum::{
    Form,
    extract::{Path, Query},
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;

use super::{
    address,
    page::{Frame, Markup, Paged, Paging, Reply, show},
    settings::setup,
    visitor::Visitor,
};
use crate::{
    engine::{
        commands::table,
        ids::MessageId,
        log::{conversation::Conversation, conversation_list::ListedConversation},
        store::Db,
    },
    features,
    frontends::conversations,
    sys::{blocking, timing},
};

const MAX_ENTRIES: usize = 80;

struct Listed {
    address: String,
    title: String,
    active: String,
    is_pinned: bool,
    is_current: bool,
    unread: usize,
    is_asking: bool,
}

fn listed(db: &Db, visitor: &Visitor, it: &ListedConversation, current: Option<&Conversation>) -> Listed {
    let is_current = Some(&it.conversation) == current;
    Listed {
        address: address::chat(&it.conversation),
        title: conversations::title(it),
        active: it.active.map(|time| timing::near_moment(time, db.now, visitor.viewer.zone)).unwrap_or_default(),
        is_pinned: it.is_pinned,
        is_current,
        unread: if is_current { 0 } else { it.unread },
        is_asking: it.is_asking && !is_current,
    }
}

fn own_conversations(db: &Db, visitor: &Visitor) -> Result<Vec<ListedConversation>> {
    conversations::list(db, &visitor.viewer.config, &visitor.person)
}

#[derive(Template)]
#[template(path = "chat_list.html")]
struct List {
    list: Paged<Listed>,
}

/// The list that stands beside a chat.
fn list_beside(db: &Db, visitor: &Visitor, current: &Conversation) -> Result<Markup> {
    let all = own_conversations(db, visitor)?;
    Markup::of(&List { list: Paging::default().of(all.iter().map(|it| listed(db, visitor, it, Some(current)))) })
}

/// The first run goes on where it was left.
pub async fn front_page(visitor: Visitor) -> Reply {
    match visitor.query(setup::step).await? {
        Some(step) => Ok(Redirect::to(&format!("/settings/{step}")).into_response()),
        None => latest(visitor).await,
    }
}

pub async fn latest(visitor: Visitor) -> Reply {
    let latest = visitor.query(own_conversations).await?.into_iter().max_by_key(|listed| listed.active);
    Ok(Redirect::to(&address::chat(&latest.map_or(visitor.home, |listed| listed.conversation))).into_response())
}

#[derive(Template)]
#[template(path = "chats.html")]
struct ListPage {
    frame: Frame,
    list: Paged<Listed>,
}

pub async fn list(visitor: Visitor, Query(paging): Query<Paging>) -> Reply {
    let list = move |db: &Db, visitor: &Visitor| {
        Ok(paging.of(own_conversations(db, visitor)?.iter().map(|it| listed(db, visitor, it, None))))
    };
    show(ListPage { list: visitor.query(list).await?, frame: visitor.frame("chat", "Chats") })
}

pub async fn start(visitor: Visitor) -> Reply {
    let started = visitor.query(|db, visitor| conversations::start(db, &visitor.person)).await?;
    Ok(Redirect::to(&address::chat(&started)).into_response())
}

#[derive(Deserialize)]
pub struct Window {
    /// Shows what was said before this entry, and does not follow the conversation.
    before: Option<MessageId>,
}

#[derive(Template)]
#[template(path = "chat.html")]
struct ChatPage {
    frame: Frame,
    list: Paged<Listed>,
    this: Listed,
    is_removable: bool,
    status: live::Status,
    entries: Vec<Markup>,
    /// The first entry that is shown, if there are earlier ones.
    earlier: Option<MessageId>,
    /// The stream goes on after this one. `None` on a page of earlier messages.
    last: Option<MessageId>,
    commands: Vec<(&'static str, &'static str)>,
}

pub async fn show_chat(
    visitor: Visitor,
    Path(conversation): Path<Conversation>,
    Query(Window { before }): Query<Window>,
) -> Reply {
    let input = visitor.input_in(conversation.clone()).await?;
    let look = move |db: &Db, visitor: &Visitor| {
        let all = own_conversations(db, visitor)?;
        let as_listed = |it: &ListedConversation| listed(db, visitor, it, Some(&conversation));
        let unlisted = ListedConversation::empty(conversation.clone());
        let this = as_listed(all.iter().find(|it| it.conversation == conversation).unwrap_or(&unlisted));
        let entries = db.log_before(&conversation, before, MAX_ENTRIES)?;
        let page = ChatPage {
            frame: visitor.frame("chat", &this.title),
            list: Paging::default().of(all.iter().map(as_listed)),
            this,
            is_removable: conversation.is_fetched(),
            status: live::Status::of(db, visitor, &conversation)?,
            entries: Vec::new(),
            earlier: None,
            last: before.is_none().then(|| entries.last().map_or(MessageId(0), |entry| entry.id)),
            commands: table::menu_for(features::ALL, &input).collect(),
        };
        Ok((page, entries))
    };
    let (page, entries) = visitor.query(look).await?;
    let zone = visitor.viewer.zone;
    let first = if entries.len() == MAX_ENTRIES { entries.first().map(|entry| entry.id) } else { None };
    let render = blocking::run(move || entry::render_latest(&entries, zone));
    let (entries, cut_at) = render.await??;
    show(ChatPage { entries, earlier: cut_at.or(first), ..page })
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum ConversationForm {
    Rename { title: String },
    Pin,
    Unpin,
    Remove,
}

pub async fn change(
    visitor: Visitor,
    Path(conversation): Path<Conversation>,
    Form(change): Form<ConversationForm>,
) -> Reply {
    let here = address::chat(&visitor.input_in(conversation.clone()).await?.conversation);
    let is_removal = matches!(change, ConversationForm::Remove);
    let apply = move |db: &Db, visitor: &Visitor| match change {
        ConversationForm::Rename { title } => conversations::rename(db, &conversation, &title),
        ConversationForm::Pin => db.pin_conversation(&conversation, true),
        ConversationForm::Unpin => db.pin_conversation(&conversation, false),
        ConversationForm::Remove => conversations::remove(db, &visitor.viewer, &conversation),
    };
    Ok(match visitor.query(apply).await {
        Ok(()) if is_removal => {
            visitor.go_to("/chats", Ok("The chat is removed. What it changed is still under Changes.".into()))
        }
        Ok(()) => Redirect::to(&here).into_response(),
        Err(error) => visitor.go_to(&here, Err(error)),
    })
}
