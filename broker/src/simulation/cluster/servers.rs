//! A cluster that is slow, loses requests and answers, carries out requests long after they have timed out, and for a
//! moment after an election answers from the past. A new leader may also have missed a bundle, and so number wrongly.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::cluster::engine::{Engine, Extent, Guard, News, Shelf, Trouble, Which};
use crate::time::Time;

const TIMEOUT: Duration = Duration::from_secs(1);
/// A request is never later than this, which is within the configured `duplicate_window`.
const LATEST_MS: u64 = 12_000;

#[derive(Clone, Default)]
struct Stored {
    records: BTreeMap<u64, (String, Bytes)>,
    last: u64,
    turns: BTreeMap<(String, u64), Time>,
}

type Shelves = BTreeMap<String, Stored>;
type Event = Box<dyn FnOnce(&mut Servers) + Send>;

pub(super) struct Servers {
    pub(super) now: Time,
    random: Rng,
    shelves: Shelves,
    /// What a leader that was replaced still has, and until when it answers.
    deposed: Option<(Shelves, Time)>,
    /// Counts the leaders. The logs in which the present one has missed a bundle, and when the last such came.
    leader: u32,
    skewed: BTreeSet<String>,
    pub(super) skewed_at: Time,
    pub(super) deposals: u64,
    agenda: BTreeMap<(Time, u64), Event>,
    planned: u64,
    restless_until: Time,
    /// Until when nobody is served, and until when each broker is not.
    down_until: Time,
    pub(super) cut_until: Vec<Time>,
    pub(super) is_calm: bool,
    /// Whether it lets a turn be taken twice, to show that the model notices.
    pub(super) forgets_turns: bool,
    /// The bundles that were stored, and the announcements, since the world last looked.
    pub(super) bundles: Vec<Bytes>,
    pub(super) news: VecDeque<(usize, News)>,
    pub(super) lost_turns: u64,
    pub(super) late_writes: u64,
}

/// One broker's way to them.
pub(super) struct Line {
    pub(super) servers: Arc<Mutex<Servers>>,
    pub(super) broker: usize,
}

impl Servers {
    pub(super) fn new(brokers: usize, random: Rng) -> Self {
        Self {
            now: Time::default(),
            random,
            shelves: Shelves::new(),
            deposed: None,
            leader: 0,
            skewed: BTreeSet::new(),
            skewed_at: Time::default(),
            deposals: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            restless_until: Time::default(),
            down_until: Time::default(),
            cut_until: vec![Time::default(); brokers],
            is_calm: false,
            forgets_turns: false,
            bundles: Vec::new(),
            news: VecDeque::new(),
            lost_turns: 0,
            late_writes: 0,
        }
    }

    pub(super) fn elect(&mut self, span: Duration) {
        self.down_until = self.down_until.max(self.now + span);
        self.deposed = Some((self.shelves.clone(), self.down_until + Duration::from_millis(300)));
        self.leader += 1;
    }

    /// Elects one that has missed a bundle long ago. Only a broker that notices the election can tell that in time.
    pub(super) fn elect_skewed(&mut self) {
        self.elect(4 * TIMEOUT);
        let logs = self.shelves.iter().filter(|(name, log)| name.ends_with("-log") && log.last > 40);
        let names: Vec<_> = logs.map(|(name, _)| name.clone()).collect();
        self.plan(3 * TIMEOUT, |servers| {
            servers.skewed.extend(names);
            servers.leader += 1;
        });
        (self.deposed, self.skewed_at) = (None, self.down_until);
    }

    /// By how much the leader's numbers are too low.
    fn skew(&self, shelf: &str) -> u64 {
        self.skewed.contains(shelf).into()
    }

    pub(super) fn next_event(&self) -> Time {
        self.agenda.keys().next().map_or(Time::NEVER, |&(time, _)| time)
    }

    pub(super) fn away_until(&self, broker: usize) -> Time {
        self.down_until.max(self.cut_until[broker])
    }

    /// Whether no bundle has come for so long, and no late request is still to come.
    pub(super) fn is_quiet_for(&self, span: Duration) -> bool {
        self.restless_until + span <= self.now
    }

    pub(super) fn advance(&mut self, now: Time) {
        self.now = now;
        while let Some(event) = self.agenda.first_entry().filter(|first| first.key().0 <= now) {
            event.remove()(self);
        }
    }

    /// The most records that any log has.
    pub(super) fn longest_log(&self) -> usize {
        let logs = self.shelves.iter().filter(|(name, _)| name.ends_with("-log"));
        logs.map(|(_, log)| log.records.len()).max().unwrap_or(0)
    }

    fn plan(&mut self, after: Duration, event: impl FnOnce(&mut Self) + Send + 'static) {
        self.planned += 1;
        self.agenda.insert((self.now + after, self.planned), Box::new(event));
    }

    fn delay(&mut self) -> Duration {
        let longest = if self.random.u8(..50) == 0 { 40_000 } else { 4_000 };
        Duration::from_micros(self.random.u64(100..longest))
    }

    fn shelf_to_read(&mut self, name: &str) -> Result<&Stored, Trouble> {
        let is_stale =
            self.deposed.as_ref().is_some_and(|(_, until)| self.now < *until) && self.random.bool();
        let shelves = self.deposed.as_ref().filter(|_| is_stale).map_or(&self.shelves, |(old, _)| old);
        shelves.get(name).ok_or_else(|| Trouble { lacks_shelf: true, ..Trouble::new("no such shelf") })
    }

    fn append(&mut self, shelf: &Shelf, key: String, guard: Guard, record: Bytes) -> Option<u64> {
        let (stored, now) = (self.shelves.entry(shelf.name.clone()).or_default(), self.now);
        let latest = stored.latest(&key).map_or(0, |(number, _)| number);
        let passes = match guard {
            Guard::Following(number) => stored.last == number,
            Guard::Replacing(number) => latest == number,
            Guard::Turn(turn) => {
                stored.turns.retain(|_, then| now.since(*then) < shelf.memory);
                let is_free = self.forgets_turns || !stored.turns.contains_key(&(key.clone(), turn));
                stored.turns.entry((key.clone(), turn)).or_insert(now);
                self.restless_until = self.restless_until.max(now);
                self.lost_turns += u64::from(!is_free);
                self.bundles.extend(is_free.then(|| record.clone()));
                is_free
            }
        };
        passes.then(|| {
            shelf.keeps_latest.then(|| stored.records.remove(&latest));
            stored.last += 1;
            stored.records.insert(stored.last, (key, record));
            stored.last
        })
    }
}

impl Stored {
    fn latest(&self, key: &str) -> Option<(u64, Bytes)> {
        self.records
            .iter()
            .rfind(|(_, (own, _))| own == key)
            .map(|(&number, (_, record))| (number, record.clone()))
    }
}

impl Line {
    async fn call<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Servers) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, Trouble> {
        let (reply, answer) = oneshot::channel();
        {
            let servers = &mut *self.servers.lock();
            let is_away = servers.now < servers.away_until(self.broker);
            let (there, back) = (servers.delay(), servers.delay());
            if is_away || (!servers.is_calm && servers.random.u16(..400) == 0) {
                let when = [there, Duration::from_millis(servers.random.u64(..LATEST_MS))]
                    [servers.random.usize(..2)];
                if servers.random.u8(..4) < if is_away { 1 } else { 3 } {
                    servers.late_writes += 1;
                    servers.restless_until = servers.restless_until.max(servers.now + when);
                    servers.plan(when, |servers| drop(act(servers)));
                }
                servers.plan(TIMEOUT, |_| drop(reply.send(Err(Trouble::new("no answer")))));
            } else {
                servers.plan(there, move |servers| {
                    let result = act(servers);
                    servers.plan(back, |_| drop(reply.send(result)));
                });
            }
        }
        answer.await.expect("every call ends")
    }
}

impl Engine for Line {
    async fn establish(&self, shelf: &Shelf) -> Result<(), Trouble> {
        let name = shelf.name.clone();
        self.call(|servers| Ok(servers.shelves.entry(name).or_default().last)).await.map(drop)
    }

    async fn append(
        &self,
        shelf: &Shelf,
        key: &str,
        guard: Guard,
        record: Bytes,
    ) -> Result<Option<u64>, Trouble> {
        let (shelf, key) = (shelf.clone(), key.to_owned());
        self.call(move |servers| {
            Ok(servers.append(&shelf, key, guard, record).map(|number| number - servers.skew(&shelf.name)))
        })
        .await
    }

    async fn read(&self, shelf: &Shelf, which: Which<'_>) -> Result<Option<(u64, Bytes)>, Trouble> {
        let (name, (number, key)) = match which {
            Which::At(number) => (shelf.name.clone(), (number, None)),
            Which::Latest(key) => (shelf.name.clone(), (0, Some(key.to_owned()))),
            Which::Next(..) => unreachable!("only operators ask so"),
        };
        self.call(move |servers| {
            let place = number + servers.skew(&name);
            let stored = servers.shelf_to_read(&name)?;
            Ok(match key {
                Some(key) => stored.latest(&key),
                None => stored.records.get(&place).map(|(_, record)| (number, record.clone())),
            })
        })
        .await
    }

    async fn delete(&self, shelf: &Shelf, number: u64) -> Result<(), Trouble> {
        let name = shelf.name.clone();
        self.call(move |servers| Ok(servers.shelves.entry(name).or_default().records.remove(&number)))
            .await
            .map(drop)
    }

    async fn extent(&self, shelf: &Shelf) -> Result<Extent, Trouble> {
        let name = shelf.name.clone();
        self.call(move |servers| {
            let Stored { records, last, .. } = servers.shelf_to_read(&name)?;
            let (first, last) = (records.keys().next().copied().unwrap_or(last + 1), *last);
            let (records, bytes) =
                (records.len() as u64, records.values().map(|(_, record)| record.len() as u64).sum());
            let [first, last] = [first, last].map(|number| number.saturating_sub(servers.skew(&name)));
            Ok(Extent { first, last, records, bytes, leader: servers.leader, replicas: 3 })
        })
        .await
    }

    async fn depose(&self, shelf: &Shelf) -> Result<(), Trouble> {
        let name = shelf.name.clone();
        self.call(move |servers| {
            servers.deposals += u64::from(servers.skewed.remove(&name));
            servers.leader += 1;
            Ok(())
        })
        .await
    }

    async fn announce(&self, shelf: &Shelf, number: u64, record: Bytes) {
        let servers = &mut *self.servers.lock();
        for broker in (0..servers.cut_until.len()).filter(|&broker| broker != self.broker) {
            let (news, delay) =
                (News { shelf: shelf.name.clone(), number, record: record.clone() }, servers.delay());
            if servers.now >= servers.cut_until[broker] && servers.random.u8(..20) > 0 {
                servers.plan(delay, move |servers| servers.news.push_back((broker, news)));
            }
        }
    }

    fn max_record_bytes(&self) -> usize {
        40 << 10
    }
}
