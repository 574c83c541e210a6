//! What the links know of the declared channels, which status adds to what their managers know.

use std::time::Instant;

use mq_protocol::status::{Accounts, Alarm, ChannelStatus, ManagerStatus};
use mq_protocol::{ErrorCode, Fault};
use mq_sizing::units::format_count;
use parking_lot::Mutex;

use super::switchboard::{Line, News};
use crate::config::ManagerSettings;

/// A centre may have a channel for each of thousands of stations.
const MAX_ALARMS: usize = 32;

#[derive(Debug)]
pub(crate) struct Board(Vec<(Line, Mutex<Sighting>)>);

#[derive(Debug, Default)]
struct Sighting {
    /// Why there is no connection.
    down: Option<String>,
    is_open: bool,
    /// A state other than `idle` and `sending`, and its reason.
    trouble: Option<(&'static str, String)>,
    accounts: Accounts,
    confirmed_at: Option<Instant>,
}

impl Board {
    pub(crate) fn new(managers: &[ManagerSettings]) -> Self {
        let channels =
            managers.iter().flat_map(|manager| manager.channels.iter().map(|own| (&manager.name, own)));
        let lines = channels.enumerate().map(|(place, (manager, settings))| {
            (Line { place, manager: manager.clone(), settings: settings.clone() }, Mutex::default())
        });
        Self(lines.collect())
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = Line> {
        self.0.iter().map(|(line, _)| line.clone())
    }

    /// Their link is up, or else is down for this reason.
    pub(super) fn link_is(&self, lines: &[Line], down: Option<&str>) {
        for line in lines {
            let mut sighting = self.0[line.place].1.lock();
            (sighting.down, sighting.is_open) = (down.map(str::to_owned), false);
        }
    }

    pub(super) fn last_confirmation(&self, lines: &[Line]) -> Option<Instant> {
        lines.iter().filter_map(|line| self.0[line.place].1.lock().confirmed_at).max()
    }

    pub(super) fn post(&self, place: usize, news: News) {
        let (line, mut sighting) = (&self.0[place].0, self.0[place].1.lock());
        match news {
            News::Opened => {
                sighting.is_open = true;
                sighting.trouble.take_if(|(state, _)| *state != "stalled");
            }
            News::Stated(statement) => {
                sighting.accounts = statement.into();
                sighting.trouble.take_if(|_| statement.held == 0);
            }
            News::Confirmed => (sighting.confirmed_at, sighting.trouble) = (Some(Instant::now()), None),
            News::Blocked(why) => sighting.trouble = Some(("blocked", why)),
            // Another broker has the channel of a replicated queue, and this one stands by.
            News::Failed(Fault { code: ErrorCode::Busy, .. }) => {
                (sighting.is_open, sighting.trouble) = (false, None)
            }
            News::Failed(fault) => {
                let state = if fault.code == ErrorCode::TimedOut { "stalled" } else { "refused" };
                let trouble = Some((state, fault.to_string()));
                if trouble != sighting.trouble {
                    tracing::warn!(manager = line.manager, channel = line.settings.name, "{state}: {fault}");
                }
                (sighting.is_open, sighting.trouble) = (false, trouble);
            }
        }
    }

    /// Adds the channels whose source is elsewhere, the reasons that only a link knows, and the alarms.
    pub(crate) fn annotate(&self, manager: &mut ManagerStatus) {
        for (Line { settings, .. }, sighting) in
            self.0.iter().filter(|(line, _)| line.manager == manager.name)
        {
            let sighting = sighting.lock();
            if settings.from.server.is_some() {
                let mut status = sighting.status();
                status.name = settings.name.clone();
                (status.from, status.to) = (settings.from.to_string(), settings.to.to_string());
                manager.channels.push(status);
            }
            let Some(status) = manager.channels.iter_mut().find(|own| own.name == settings.name) else {
                continue;
            };
            match (&sighting.down, &sighting.trouble) {
                (Some(why), _) if !matches!(&*status.state, "stalled" | "standby") => {
                    (status.state, status.reason) = ("down".to_owned(), Some(why.clone()));
                }
                (None, Some((state @ "refused", why))) if status.state == "down" => {
                    (status.state, status.reason) = ((*state).to_owned(), Some(why.clone()));
                }
                _ => {}
            }
        }
        manager.alarms.extend(manager.channels.iter().filter_map(alarm).take(MAX_ALARMS));
    }
}

impl Sighting {
    fn status(&self) -> ChannelStatus {
        let mut status = ChannelStatus::default();
        let state = match &self.trouble {
            Some((state, _)) => state,
            None if !self.is_open => "down",
            None if self.accounts.held > 0 => "sending",
            None => "idle",
        };
        (status.state, status.reason) = (state.to_owned(), self.trouble.as_ref().map(|(_, why)| why.clone()));
        status.accounts = self.accounts;
        status.last_confirmation_seconds = self.confirmed_at.map(|then| then.elapsed().as_secs_f64());
        status
    }
}

fn alarm(status: &ChannelStatus) -> Option<Alarm> {
    let ChannelStatus { name, state, accounts, .. } = status;
    let what = match &status.reason {
        Some(reason) => format!("is {state}: {reason}"),
        None if status.falling_behind => {
            "falls behind: messages arrive faster than it may send them; raise its caps or the far end's"
                .to_owned()
        }
        None => return None,
    };
    Some(Alarm::new(
        "channel",
        format!("channel {name}, with {} waiting, {what}", format_count(accounts.held)),
    ))
}
