//! Writes a list of sessions as its pages come, so that a million of them take no more RAM than a thousand.

use std::fmt::Write;

use mq_client::status::{ManagerStatus, SessionStatus};
use serde::Serialize;

use super::rows::{Detail, Row, table};
use super::{PAGE_SESSIONS, Totals};
use crate::failure::Failure;
use crate::output::{Format, printable, write_out};

pub(super) struct Listing {
    style: Style,
    /// Not yet written. Even the heading waits for the first page, so that a failed query prints nothing.
    text: String,
}

enum Style {
    /// The rows that wait to share one table's column widths.
    Table(Vec<Row>),
    Detail,
    Json {
        is_empty: bool,
    },
}

impl Listing {
    pub(super) fn new(manager: &ManagerStatus, format: Format, is_single: bool) -> Result<Self, Failure> {
        let ManagerStatus { name, sessions, .. } = manager;
        let (style, text) = match format {
            Format::Json => {
                let (name, totals) = (json(name)?, json(sessions)?);
                let text = format!("{{\n  \"manager\": {name},\n  \"totals\": {totals},\n  \"sessions\": [");
                (Style::Json { is_empty: true }, text)
            }
            Format::Text if is_single => (Style::Detail, String::new()),
            Format::Text => {
                (Style::Table(Vec::new()), format!("manager {}\n{}\n", printable(name), Totals(sessions)))
            }
        };
        Ok(Self { style, text })
    }

    pub(super) fn add(&mut self, sessions: Vec<SessionStatus>) -> Result<(), Failure> {
        for session in &sessions {
            match &mut self.style {
                Style::Table(rows) => {
                    rows.push(Row::new(session));
                    if rows.len() as u64 == PAGE_SESSIONS {
                        self.end_table();
                    }
                }
                Style::Detail => self.push(Detail(session)),
                Style::Json { is_empty } => {
                    let comma = if std::mem::take(is_empty) { "" } else { "," };
                    self.push(format_args!("{comma}\n    {}", json(session)?));
                }
            }
        }
        write_out(std::mem::take(&mut self.text).as_bytes())
    }

    /// `next` is where a list that was cut short goes on.
    pub(super) fn finish(mut self, next: Option<&str>) -> Result<(), Failure> {
        self.end_table();
        match (&self.style, next) {
            (Style::Json { .. }, _) => self.push(format_args!("\n  ],\n  \"next\": {}\n}}\n", json(&next)?)),
            (_, Some(next)) => self.push(format_args!("for more, add --after {}\n", printable(next))),
            (_, None) => {}
        }
        write_out(self.text.as_bytes())
    }

    fn end_table(&mut self) {
        if let Style::Table(rows) = &mut self.style
            && !rows.is_empty()
        {
            let table = table(std::mem::take(rows));
            self.push(format_args!("\n{table}\n"));
        }
    }

    fn push(&mut self, text: impl std::fmt::Display) {
        write!(self.text, "{text}").expect("a String takes all text");
    }
}

fn json(value: &impl Serialize) -> Result<String, Failure> {
    serde_json::to_string(value).map_err(|error| Failure::Output(error.into()))
}
