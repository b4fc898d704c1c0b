//! Where the money went: a chart of thirty days, split by model, person or schedule.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use askama::Template;
use axum::extract::Query;
use chrono::{Days, NaiveDate};
use serde::{Deserialize, Serialize};

use super::{
    health,
    page::{Frame, Reply, Tab, show},
    visitor::Visitor,
};
use crate::engine::{
    failure::Advice,
    people::{budget, names, person::Person, usage::Spending},
    queue::turn::Usage,
    store::Db,
};

const DAYS: u64 = 30;
/// The stylesheet has this many colours, and one more for all others.
const COLOURS: usize = 5;
const MAX_ROWS: usize = 50;
const UNKNOWN: &str = "Not recorded";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Split {
    #[default]
    Model,
    Person,
    Schedule,
}

#[derive(Deserialize)]
pub struct Choice {
    #[serde(default)]
    by: Split,
    /// The last day.
    until: Option<NaiveDate>,
}

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage {
    frame: Frame,
    splits: Vec<Tab>,
    /// Labels and amounts.
    totals: Vec<(&'static str, Amount)>,
    has_price: bool,
    first: String,
    last: String,
    /// What the tallest bar stands for.
    peak: String,
    bars: Vec<Bar>,
    rows: Vec<Row>,
    days: Vec<(String, Amount)>,
    earlier: String,
    later: Option<String>,
}

struct Amount {
    cost: String,
    tokens: String,
}

/// One colour of one day, in a chart that is 100 high and 10 wide for each day.
struct Bar {
    x: usize,
    y: String,
    height: String,
    colour: usize,
}

struct Row {
    name: String,
    colour: usize,
    amount: Amount,
}

impl From<Usage> for Amount {
    fn from(Usage { tokens, cost }: Usage) -> Self {
        let tokens = match tokens {
            ..10_000 => tokens.to_string(),
            10_000..1_000_000 => format!("{}k", tokens / 1000),
            _ => format!("{:.1}M", tokens as f64 / 1e6),
        };
        Self { cost: if cost > 0.0 && cost < 0.01 { format!("${cost:.4}") } else { format!("${cost:.2}") }, tokens }
    }
}

fn name(db: &Db, visitor: &Visitor, spending: &Spending, split: Split) -> Result<String> {
    Ok(match (split, &spending.person) {
        (Split::Model, _) => spending.model.clone().unwrap_or(UNKNOWN.into()),
        (Split::Schedule, _) => spending.spender.clone(),
        (Split::Person, None) => UNKNOWN.into(),
        (Split::Person, Some(person)) if *person == visitor.person => "You".into(),
        (Split::Person, Some(Person::Guest)) => "Guests".into(),
        (Split::Person, Some(person)) => {
            names::name_of(db, &visitor.viewer.config, names::chat_of(db, &visitor.viewer.config, person)?.as_ref())?
        }
    })
}

fn sum(usages: impl IntoIterator<Item = Usage>) -> Usage {
    let mut total = Usage::default();
    usages.into_iter().for_each(|usage| total += usage);
    total
}

/// What one model, person or schedule has spent.
struct Series {
    name: String,
    total: Usage,
    by_day: BTreeMap<NaiveDate, Usage>,
}

/// The dearest first. A member gets only their own spending.
fn series(db: &Db, visitor: &Visitor, split: Split, first: NaiveDate, last: NaiveDate) -> Result<Vec<Series>> {
    let mut by_name = BTreeMap::<_, BTreeMap<_, Usage>>::new();
    for spending in db.spending(first, last)? {
        if visitor.viewer.member().is_none_or(|member| member.spender() == spending.spender) {
            *by_name.entry(name(db, visitor, &spending, split)?).or_default().entry(spending.day).or_default() +=
                spending.usage;
        }
    }
    let mut all = Vec::from_iter(by_name.into_iter().map(|(name, by_day)| Series {
        name,
        total: sum(by_day.values().copied()),
        by_day,
    }));
    all.sort_by(|a, b| b.total.cost.total_cmp(&a.total.cost).then(b.total.tokens.cmp(&a.total.tokens)));
    Ok(all)
}

fn bars(series: &[Series], days: &[NaiveDate], height_of: impl Fn(Usage) -> f64) -> Vec<Bar> {
    let mut bars = Vec::new();
    for (place, day) in days.iter().enumerate() {
        let mut heights = BTreeMap::<usize, f64>::new();
        for (rank, usage) in series.iter().enumerate().filter_map(|(rank, it)| Some((rank, it.by_day.get(day)?))) {
            *heights.entry(rank.min(COLOURS)).or_default() += height_of(*usage);
        }
        let mut top = 100.0;
        for (colour, height) in heights {
            top -= height;
            bars.push(Bar { x: place * 10 + 1, y: format!("{top:.2}"), height: format!("{height:.2}"), colour });
        }
    }
    bars
}

fn page(db: &Db, visitor: &Visitor, Choice { by, until }: Choice) -> Result<UsagePage> {
    let today = budget::today(db, &visitor.viewer);
    let last = until.unwrap_or(today).min(today);
    let before = last.checked_sub_days(Days::new(DAYS)).context(Advice("There is no such day.".into()))?;
    let days: Vec<_> = before.iter_days().skip(1).take_while(|day| *day <= last).collect();
    let first = days.first().copied().unwrap_or(last);
    let series = series(db, visitor, by, first, last)?;
    let of_day = |day: &NaiveDate| sum(series.iter().filter_map(|it| it.by_day.get(day).copied()));
    let total = sum(series.iter().map(|it| it.total));

    // A model of one's own has no price, so then the chart counts tokens.
    let has_price = total.cost > 0.0;
    let measure = |usage: Usage| if has_price { usage.cost } else { usage.tokens as f64 };
    let peak = days.iter().map(of_day).max_by(|a, b| measure(*a).total_cmp(&measure(*b))).unwrap_or_default();
    let address = |split: Split, until: NaiveDate| {
        format!("/usage?by={}&until={until}", serde_json::json!(split).as_str().unwrap_or_default())
    };
    let splits = [("By model", Split::Model), ("By person", Split::Person), ("By schedule", Split::Schedule)];
    let written = |day: &NaiveDate| day.format("%-d %b").to_string();
    let row = |(rank, it): (usize, &Series)| Row {
        name: it.name.clone(),
        colour: rank.min(COLOURS),
        amount: it.total.into(),
    };
    Ok(UsagePage {
        frame: health::frame(visitor, "/usage"),
        splits: splits.iter().map(|(label, split)| Tab::new(label, &address(*split, last), *split == by)).collect(),
        totals: vec![
            (if last == today { "Today" } else { "The last day" }, of_day(&last).into()),
            ("30 days", total.into()),
        ],
        has_price,
        first: written(&first),
        last: written(&last),
        peak: if has_price { Amount::from(peak).cost } else { format!("{} tokens", Amount::from(peak).tokens) },
        bars: bars(&series, &days, |usage| 100.0 * measure(usage) / measure(peak).max(f64::MIN_POSITIVE)),
        rows: series.iter().enumerate().take(MAX_ROWS).map(row).collect(),
        days: days
            .iter()
            .rev()
            .filter(|day| of_day(day).tokens > 0)
            .map(|day| (written(day), of_day(day).into()))
            .collect(),
        earlier: address(by, before),
        later: if last < today { last.checked_add_days(Days::new(DAYS)).map(|until| address(by, until)) } else { None },
    })
}

pub async fn show_chart(visitor: Visitor, Query(choice): Query<Choice>) -> Reply {
    show(visitor.query(|db, visitor| page(db, visitor, choice)).await?)
}
