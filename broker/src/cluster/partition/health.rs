//! Whether the cluster serves a partition, and whether it still has what it had.
//!
//! After any trouble a survey comes first, then a commit, and only then bundles. A leader that has lost its majority
//! answers reads for a while, and would gather a copy of each bundle that was tried on it.
//!
//! A server of version 2.9 that was paused while it led can miss a record for good, and number all later ones wrongly.
//! So each new leader is checked against the register, and one that differs is asked to make way.

use std::time::Duration;

use mq_sizing::cluster::SLACK_BYTES;

use super::Partition;
use crate::cluster::commons::Commons;
use crate::cluster::engine::{Extent, Shelf, Trouble};
use crate::cluster::format::{Bundle, Layout, Register};
use crate::cluster::jobs::{Brief, Survey, Work};
use crate::time::Time;

const SURVEY_EVERY: Duration = Duration::from_secs(1);
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(100);
/// A leader that has been replaced may go on answering for some 10 s, from what it had. What is missing for this long
/// is lost.
pub(super) const SETTLING: Duration = Duration::from_secs(20);
/// A leader that is behind is asked to make way after this long, and so many times. Then all may be behind.
const DEPOSE_AFTER: Duration = Duration::from_secs(1);
const MAX_DEPOSALS: u32 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Unsurveyed,
    Surveyed,
    Sound,
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    state: State,
    /// Why it is not sound.
    trouble: Option<String>,
    /// What was learnt of senders before this time may be stale.
    pub(super) troubled_at: Time,
    is_established: bool,
    /// Whether the register was ever read, and whether it has another layout.
    pub(crate) is_known: bool,
    pub(crate) is_foreign: bool,
    surveyed_at: Option<Time>,
    /// The revision, the end of the counted bundles and the bytes appended, as the survey under way began.
    surveying: Option<(u64, u64, u64)>,
    /// Which shelf's leader has less than it should, and since when. How many have been asked to make way.
    behind: Option<(Shelf, Time)>,
    deposals: u32,
    /// The end of the counted bundles, and where the log turned out to end.
    pub(super) rewind: Option<(u64, u64)>,
    /// What the cluster has lost, for the alarm.
    pub(crate) damage: Option<String>,
    pub(crate) extent: Extent,
    /// By this broker, since that was taken.
    pub(super) appended_bytes: u64,
    is_cramped: bool,
    pub(crate) max_message_bytes: usize,
}

impl Health {
    pub(crate) fn is_sound(&self) -> bool {
        self.state == State::Sound
    }

    pub(crate) fn trouble(&self) -> Option<&str> {
        (!self.is_sound())
            .then(|| self.trouble.as_deref().unwrap_or("the broker is still connecting to the cluster"))
    }

    pub(super) fn may_commit(&self) -> bool {
        self.state != State::Unsurveyed
    }

    pub(super) fn committed(&mut self, shelf: &str) {
        if self.state == State::Surveyed && self.rewind.is_none() {
            self.state = State::Sound;
            self.trouble.take().inspect(|_| tracing::info!("the cluster serves {shelf}"));
        }
    }

    pub(super) fn report_damage(&mut self, text: String) {
        tracing::error!("{text}");
        self.damage = Some(text);
    }
}

impl Partition {
    pub(super) fn fail(&mut self, trouble: Trouble, commons: &Commons) {
        let health = &mut self.health;
        if health.trouble.as_ref() != Some(&trouble.text) && health.surveyed_at > Some(Time::at(RETRY_AFTER))
        {
            tracing::warn!("{trouble}; publishers wait, and it is tried again");
        }
        health.is_established &= !trouble.lacks_shelf;
        (health.state, health.trouble, health.troubled_at) =
            (State::Unsurveyed, Some(trouble.text), commons.now);
    }

    /// Whether the log has room for so many bytes more. Half of its slack is left for other brokers' bundles.
    pub(crate) fn log_has_room(&mut self, bytes: u64) -> bool {
        let used = self.health.extent.bytes + self.health.appended_bytes + self.legs.reserved.message_bytes;
        let has_room = self.shelves.log.max_bytes.is_none_or(|most| used + bytes <= most - SLACK_BYTES / 2);
        self.health.is_cramped |= !has_room;
        has_room
    }

    pub(super) fn survey(&mut self, commons: &mut Commons) {
        let health = &mut self.health;
        let is_pressed = health.state == State::Unsurveyed || health.is_cramped;
        let pause = if is_pressed { RETRY_AFTER } else { SURVEY_EVERY };
        // All brokers together must not add more than that half before they look again.
        let is_stale = self.shelves.log.max_bytes.is_some()
            && health.appended_bytes > SLACK_BYTES / 4 / self.register.seats.len().max(1) as u64;
        if health.surveying.is_none()
            && (is_stale || health.surveyed_at.is_none_or(|last| commons.is_due(last + pause)))
        {
            health.surveying = Some((self.revision, self.register.counted.end(), health.appended_bytes));
            let is_overdue = |(_, since): &mut (Shelf, Time)| {
                health.deposals < MAX_DEPOSALS && commons.now.since(*since) >= DEPOSE_AFTER
            };
            let depose = health.behind.take_if(is_overdue).map(|(shelf, _)| shelf);
            health.deposals += u32::from(depose.is_some());
            let establish = (!health.is_established).then(|| self.layout.clone());
            let trusted = (health.state != State::Unsurveyed).then_some(health.extent.leader);
            self.start(Work::Survey(Brief { establish, depose, trusted }), commons);
        }
    }

    pub(super) fn surveyed(&mut self, survey: Result<Survey, Trouble>, commons: &mut Commons) {
        let Some((revision, counted, appended)) = self.health.surveying.take() else { return };
        (self.health.surveyed_at, self.health.is_cramped) = (Some(commons.now), false);
        self.health.appended_bytes -= appended;
        let Survey { register, extent, is_skewed, max_record_bytes } = match survey {
            Ok(survey) => survey,
            Err(trouble) => {
                self.health.behind = None;
                return self.fail(trouble, commons);
            }
        };
        let (found, register) = register.unwrap_or_else(|| (0, Register::new(self.layout.clone()).into()));
        self.health.is_foreign = register.layout != self.layout;
        if self.health.is_foreign {
            return self.fail(misfit(&register.layout), commons);
        }
        let is_set_back = found < revision;
        let counted = if is_set_back { register.counted.end() } else { counted.max(register.counted.end()) };
        let is_short = extent.last.saturating_add(1) < counted;
        let before = self.health.behind.take();
        if is_set_back || is_short || is_skewed {
            let shelf = if is_set_back { &self.shelves.register } else { &self.shelves.log };
            let (since, trouble) = (before.map_or(commons.now, |(_, since)| since), Trouble::behind(shelf));
            self.health.behind = Some((shelf.clone(), since));
            if commons.now.since(since) < SETTLING {
                return self.fail(trouble, commons);
            }
        } else {
            self.health.deposals = 0;
        }
        if is_skewed && !is_short {
            let log = &self.shelves.log.name;
            self.health.report_damage(format!(
                "every leader of {log} has other bundles than were counted; messages may be missing, or come twice"
            ));
        }
        if is_set_back {
            self.lose_register();
        }
        if is_set_back || found > self.revision {
            self.adopt(found, *register, commons);
        }
        let health = &mut self.health;
        health.rewind = is_short.then(|| (counted, extent.last + 1));
        (health.is_established, health.is_known, health.extent) = (true, true, extent);
        health.max_message_bytes = max_record_bytes.saturating_sub(Bundle::HEADER_BYTES);
        if health.state == State::Unsurveyed {
            health.state = State::Surveyed;
        }
    }

    fn lose_register(&mut self) {
        let name = &self.shelves.register.name;
        self.health.report_damage(format!(
            "the cluster has lost the latest of {name}: the books go back, and settled messages may come again"
        ));
        self.commits.abandon();
        self.upkeep.start_over();
        self.unseat();
    }
}

fn misfit(Layout { partitions, key }: &Layout) -> Trouble {
    let key =
        key.as_ref().map_or_else(|| "no partition_key".to_owned(), |key| format!("partition_key = {key:?}"));
    Trouble::new(format!(
        "the cluster has this queue with partitions = {partitions} and {key}; configure that, or use another name"
    ))
}
