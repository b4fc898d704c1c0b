//! Lets `read` show documents.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;

use super::view;
use crate::{
    engine::{
        hooks::Hooks,
        tools::{files::View, tool::ToolContext},
    },
    sys::format::Format,
};

pub struct DocumentsHooks;

#[async_trait]
impl Hooks for DocumentsHooks {
    async fn view_document(
        &self,
        context: &ToolContext,
        real: &Path,
        format: Format,
        page: usize,
    ) -> Result<Option<View>> {
        view::document(context.viewer.clone(), real.into(), format, page, &context.stop).await.map(Some)
    }
}
