//! Tokens and money, by day and by who spent them.

use anyhow::Result;
use chrono::NaiveDate;
use rusqlite::params;

use super::Db;
use crate::task::{Origin, Task, Usage};

impl Db<'_> {
    pub fn spend(&self, task: &Task, day: NaiveDate, usage: Usage) -> Result<()> {
        if usage == Usage::default() {
            return Ok(());
        }
        let spender = if task.origin == Origin::User { "chat".into() } else { task.cause() };
        self.execute(
            "UPDATE tasks SET tokens = tokens + ?, cost = cost + ? WHERE id = ?",
            params![usage.tokens, usage.cost, task.id],
        )?;
        let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET tokens = tokens + ?3, cost = cost + ?4";
        self.execute(sql, params![day.to_string(), spender, usage.tokens, usage.cost]).map(drop)
    }

    /// By spender, the dearest first.
    pub fn spent_since(&self, day: NaiveDate) -> Result<Vec<(String, Usage)>> {
        let sql =
            "SELECT spender, sum(tokens), sum(cost) FROM usage WHERE day >= ? GROUP BY spender ORDER BY 3 DESC, 2 DESC";
        self.rows(sql, [day.to_string()], |row| Ok((row.get(0)?, Usage { tokens: row.get(1)?, cost: row.get(2)? })))
    }
}
