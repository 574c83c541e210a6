//! Damage to the disk while the broker is down.

use fastrand::Rng;
use mq_log::Position;
use mq_log::disk::{Directory, Injury, SimulatedDisk};

use super::model::{Harm, Model};
use super::scenario::pick;

/// Harms the store, or the log before this position. Harm to its last batch cannot be told from a torn write.
pub(super) fn injure(disk: &SimulatedDisk, last_batch: Position, model: &mut Model, random: &mut Rng) {
    let size = |name: &str| disk.open(name).and_then(|file| file.size()).unwrap_or(0);
    let mut names = disk.list().unwrap();
    let reach = |name: &str| match name.split_once('.').and_then(|(stem, _)| stem.parse::<u32>().ok()) {
        _ if name.ends_with(".damaged") || name.ends_with(".partial") => 0,
        Some(segment) if segment > last_batch.segment() => 0,
        Some(segment) if segment == last_batch.segment() => last_batch.offset().into(),
        _ => size(name),
    };
    names.retain(|name| reach(name) > 0);
    let name = if random.u8(..3) == 0 { Some("store.redb".to_owned()) } else { random.choice(names) };
    let Some((reach, name)) = name.map(|name| (reach(&name), name)).filter(|(reach, _)| *reach > 0) else {
        return;
    };
    let at = random.u64(..reach);
    let (injury, harm) = match (name == "store.redb", random.u8(..4)) {
        (true, 0) => (Injury::Truncate(pick(random, [0, at])), Harm::Store),
        (true, 1) => (Injury::Zero(at / 2, at), Harm::Store),
        (true, 2) => (Injury::FlipBit(random.u64(..320 * 8)), Harm::Store),
        (true, _) => (Injury::FlipBit(8 * at), Harm::Store),
        (false, 1) if at < reach / 512 * 512 => (Injury::BadSector(at), Harm::LogSector),
        (false, 0) => (Injury::Zero(at, reach.min(at + 512)), Harm::LogSector),
        (false, _) => (Injury::FlipBit(8 * at + random.u64(..8)), Harm::LogBit),
    };
    tracing::debug!(name, ?injury, "injury");
    disk.injure(&name, injury).unwrap();
    model.tally.note("injuries");
    model.harm(harm);
}
