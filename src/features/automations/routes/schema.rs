//! A JSON schema that a model's answer is held to.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::sys::text;

pub struct Schema {
    pub source: Value,
    compiled: boon::Schemas,
    index: boon::SchemaIndex,
}

impl Schema {
    pub fn new(source: Value) -> Result<Self> {
        const NAME: &str = "urn:schema";
        let mut compiled = boon::Schemas::new();
        let mut compiler = boon::Compiler::new();
        let refuse = |error| anyhow!("is not a JSON schema: {}", text::one_line(&format!("{error:#}"), 400));
        compiler.add_resource(NAME, source.clone()).map_err(refuse)?;
        let index = compiler.compile(NAME, &mut compiled).map_err(refuse)?;
        Ok(Self { source, compiled, index })
    }

    /// Also takes the code fence that models like to put around JSON.
    pub fn read(&self, answer: &str) -> Result<Value> {
        let fenced = answer.split("```").nth(1).map(|inside| inside.trim_start_matches("json"));
        let value = serde_json::from_str(answer)
            .or_else(|error| fenced.map_or(Err(error), serde_json::from_str))
            .context("it is not JSON")?;
        self.compiled
            .validate(&value, self.index)
            .map_err(|error| anyhow!("{}", text::one_line(&format!("{error:#}"), 400)))?;
        Ok(value)
    }
}
