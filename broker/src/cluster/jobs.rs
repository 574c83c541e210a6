//! The work that a gateway has the cluster do, each piece of it a few calls to the engine.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;

use super::engine::{Engine, Extent, Guard, Shelf, Shelves, Trouble, Which};
use super::format::{self, Bundle, Layout, Mark, Ranges, Register, Unreadable};
use super::partition::LegId;
use crate::time::Time;

/// The register's only key.
const REGISTER: &str = "latest";

/// A partition, by its queue's place among the manager's replicated ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Part {
    pub(crate) queue: usize,
    pub(crate) partition: usize,
}

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) part: Part,
    pub(crate) shelves: Arc<Shelves>,
    pub(crate) work: Work,
}

#[derive(Debug)]
pub(crate) enum Work {
    Survey(Brief),
    /// Replaces the register, if it is still at this revision.
    Commit(u64, Bytes),
    Lookup(LegId, String),
    /// With the lowest number that it can get.
    Append(LegId, Arc<Bundle>, u64),
    Fetch(u64),
    /// Saves the mark that these bundles lead up to.
    Save(Box<Mark>, Ranges),
    Delete(Vec<u64>),
}

/// What a survey does besides looking.
#[derive(Debug)]
pub(crate) struct Brief {
    /// The layout, if the shelves are to be made first, or given their limits.
    pub(crate) establish: Option<Layout>,
    /// A shelf that is to get another leader first.
    pub(crate) depose: Option<Shelf>,
    /// The log's leader, if it is known to agree with the register.
    pub(crate) trusted: Option<u32>,
}

#[derive(Debug)]
pub(crate) enum Done {
    Survey(Result<Survey, Trouble>),
    Commit(Result<Commit, Trouble>),
    Lookup(LegId, Result<Lookup, Trouble>),
    /// With its number, unless its turn was taken.
    Append(LegId, Arc<Bundle>, Result<Option<u64>, Trouble>),
    Fetch(u64, Result<Fetched, Trouble>),
    Save(Box<Mark>, Ranges, Result<(), Trouble>),
    /// Those that are gone.
    Delete(Vec<u64>),
}

/// A register and its revision, if there is one.
pub(crate) type Latest = Option<(u64, Box<Register>)>;

#[derive(Debug)]
pub(crate) struct Survey {
    pub(crate) register: Latest,
    /// The log's, as of a moment after that.
    pub(crate) extent: Extent,
    /// Whether its leader lacks the register's last bundle under that one's number.
    pub(crate) is_skewed: bool,
    pub(crate) max_record_bytes: usize,
}

#[derive(Debug)]
pub(crate) enum Commit {
    Made(u64),
    Beaten(Latest),
}

#[derive(Debug)]
pub(crate) struct Lookup {
    pub(crate) mark: Option<Box<Mark>>,
    /// If there is none, and the marks are at their limit, the wall time up to which some have given way.
    pub(crate) crowded_out: Option<Time>,
}

#[derive(Debug)]
pub(crate) enum Fetched {
    Bundle(Arc<Bundle>),
    Missing,
    Damaged,
}

impl Job {
    pub(crate) async fn run(self, engine: &impl Engine) -> (Part, Done) {
        let shelves = &*self.shelves;
        let done = match self.work {
            Work::Survey(brief) => Done::Survey(survey(engine, shelves, brief).await),
            Work::Commit(revision, record) => Done::Commit(commit(engine, shelves, revision, record).await),
            Work::Lookup(leg, key) => Done::Lookup(leg, look_up(engine, shelves, &key).await),
            Work::Append(leg, bundle, floor) => {
                let number = append(engine, &shelves.log, &bundle, floor).await;
                Done::Append(leg, bundle, number)
            }
            Work::Fetch(number) => Done::Fetch(number, fetch(engine, shelves, number).await),
            Work::Save(mark, bundles) => {
                let result = save(engine, shelves, &mark).await;
                Done::Save(mark, bundles, result)
            }
            Work::Delete(numbers) => {
                let results =
                    join_all(numbers.iter().map(|&number| engine.delete(&shelves.log, number))).await;
                Done::Delete(
                    numbers
                        .into_iter()
                        .zip(results)
                        .filter_map(|(number, gone)| gone.ok().map(|()| number))
                        .collect(),
                )
            }
        };
        (self.part, done)
    }
}

async fn survey(engine: &impl Engine, shelves: &Shelves, brief: Brief) -> Result<Survey, Trouble> {
    let Brief { establish, depose, trusted } = brief;
    if let Some(shelf) = depose {
        // If it has not gone, the survey shows that.
        drop(engine.depose(&shelf).await);
    }
    if establish.is_some() {
        engine.establish(&shelves.register).await?;
    }
    let register: Latest = read(engine, &shelves.register, Which::Latest(REGISTER)).await?;
    if establish.is_some_and(|layout| register.as_ref().is_none_or(|(_, own)| own.layout == layout)) {
        engine.establish(&shelves.log).await?;
        engine.establish(&shelves.marks).await?;
    }
    let extent = engine.extent(&shelves.log).await?;
    let tip = register.as_ref().and_then(|(_, register)| register.tip);
    let is_skewed = match tip.filter(|_| trusted != Some(extent.leader)) {
        Some((number, fingerprint)) => match fetch(engine, shelves, number).await? {
            Fetched::Bundle(own) => own.fingerprint() != fingerprint,
            Fetched::Missing => number >= extent.first,
            Fetched::Damaged => false,
        },
        None => false,
    };
    Ok(Survey { register, extent, is_skewed, max_record_bytes: engine.max_record_bytes() })
}

async fn append(
    engine: &impl Engine,
    log: &Shelf,
    bundle: &Bundle,
    floor: u64,
) -> Result<Option<u64>, Trouble> {
    let Bundle { mark, record, .. } = bundle;
    match engine.append(log, &mark.key, Guard::Turn(mark.turn), record.clone()).await? {
        Some(number) if number < floor => Err(Trouble::behind(log)),
        number => Ok(number),
    }
}

async fn commit(
    engine: &impl Engine,
    shelves: &Shelves,
    base: u64,
    record: Bytes,
) -> Result<Commit, Trouble> {
    match engine.append(&shelves.register, REGISTER, Guard::Following(base), record.clone()).await? {
        Some(revision) => {
            engine.announce(&shelves.register, revision, record).await;
            Ok(Commit::Made(revision))
        }
        None => read(engine, &shelves.register, Which::Latest(REGISTER)).await.map(Commit::Beaten),
    }
}

/// A bundle is deleted only after its mark is saved, so by looking in this order none is missed.
async fn look_up(engine: &impl Engine, shelves: &Shelves, key: &str) -> Result<Lookup, Trouble> {
    let logged = engine.read(&shelves.log, Which::Latest(key)).await?;
    let logged = logged.map(|(_, record)| Bundle::unpack(record)).transpose();
    let logged = logged.map_err(|why| unreadable(&shelves.log, why))?.map(|bundle| Box::new(bundle.mark));
    let saved = read::<Mark>(engine, &shelves.marks, Which::Latest(key)).await?.map(|(_, mark)| mark);
    let mark = logged.into_iter().chain(saved).max_by_key(|mark| mark.rank());
    let mut crowded_out = None;
    if let (None, Some(most)) = (&mark, shelves.marks.max_records) {
        let extent = engine.extent(&shelves.marks).await?;
        if extent.records >= most {
            let oldest = read::<Mark>(engine, &shelves.marks, Which::At(extent.first)).await?;
            crowded_out = Some(oldest.map_or(Time::NEVER, |(_, mark)| mark.position.touched));
        }
    }
    Ok(Lookup { mark, crowded_out })
}

pub(super) async fn fetch(engine: &impl Engine, shelves: &Shelves, number: u64) -> Result<Fetched, Trouble> {
    match engine.read(&shelves.log, Which::At(number)).await?.map(|(_, record)| Bundle::unpack(record)) {
        Some(Ok(bundle)) => Ok(Fetched::Bundle(bundle.into())),
        Some(Err(Unreadable::Damaged)) => Ok(Fetched::Damaged),
        Some(Err(later)) => Err(unreadable(&shelves.log, later)),
        None => Ok(Fetched::Missing),
    }
}

/// Any broker may save any mark, and the later one stays.
async fn save(engine: &impl Engine, shelves: &Shelves, mark: &Mark) -> Result<(), Trouble> {
    let old = read::<Mark>(engine, &shelves.marks, Which::Latest(&mark.key)).await?;
    if old.as_ref().is_some_and(|(_, old)| old.rank() >= mark.rank()) {
        return Ok(());
    }
    let guard = Guard::Replacing(old.map_or(0, |(number, _)| number));
    let saved = engine.append(&shelves.marks, &mark.key, guard, format::encode(mark)).await?;
    saved.map(drop).ok_or_else(|| Trouble::new("another broker has saved the same mark"))
}

pub(super) async fn read<T: serde::de::DeserializeOwned>(
    engine: &impl Engine,
    shelf: &Shelf,
    which: Which<'_>,
) -> Result<Option<(u64, Box<T>)>, Trouble> {
    let Some((number, record)) = engine.read(shelf, which).await? else { return Ok(None) };
    format::decode(&record).map(|value| Some((number, value))).map_err(|why| unreadable(shelf, why))
}

fn unreadable(shelf: &Shelf, why: Unreadable) -> Trouble {
    Trouble::new(format!("{}: {why}", shelf.name))
}
