//! Tokens and money, by day and by who spent them.

use anyhow::Result;
use chrono::NaiveDate;
use rusqlite::{params, types::FromSqlError};

use super::person::Person;
use crate::engine::{ids::TurnId, log::conversation::Conversation, queue::turn::Usage, store::Db};

pub struct Spending {
    pub day: NaiveDate,
    /// Its line in `/usage`.
    pub spender: String,
    /// `None` where it was not recorded.
    pub model: Option<String>,
    /// `None` where it was not recorded.
    pub person: Option<Person>,
    pub usage: Usage,
}

impl Db<'_> {
    /// `session` is the conversation whose running cost it adds to.
    pub fn spend(&self, turn: TurnId, session: Option<&Conversation>, spending: &Spending) -> Result<()> {
        let Spending { day, spender, model, person, usage } = spending;
        if *usage == Usage::default() {
            return Ok(());
        }
        if let Some(conversation) = session {
            self.change_settings(conversation, |settings| settings.cost += usage.cost)?;
        }
        self.update_turn("tokens = tokens + ?, cost = cost + ? WHERE id = ?", params![usage.tokens, usage.cost, turn])?;
        let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT DO UPDATE SET tokens = tokens + ?5, cost = cost + ?6";
        self.execute(sql, params![day.to_string(), spender, model, person, usage.tokens, usage.cost]).map(drop)
    }

    /// By spender, the dearest first.
    pub fn spent_since(&self, day: NaiveDate) -> Result<Vec<(String, Usage)>> {
        let sql =
            "SELECT spender, sum(tokens), sum(cost) FROM usage WHERE day >= ? GROUP BY spender ORDER BY 3 DESC, 2 DESC";
        self.rows(sql, [day.to_string()], |row| Ok((row.get(0)?, Usage { tokens: row.get(1)?, cost: row.get(2)? })))
    }

    /// Both days are included.
    pub fn spending(&self, first: NaiveDate, last: NaiveDate) -> Result<Vec<Spending>> {
        self.rows("SELECT * FROM usage WHERE day BETWEEN ? AND ?", [first.to_string(), last.to_string()], |row| {
            Ok(Spending {
                day: row.get::<_, String>("day")?.parse().map_err(FromSqlError::other)?,
                spender: row.get("spender")?,
                model: row.get("model")?,
                person: row.get("person")?,
                usage: Usage { tokens: row.get("tokens")?, cost: row.get("cost")? },
            })
        })
    }
}
