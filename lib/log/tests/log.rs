//! The log keeps what was synced through crashes, and tells torn writes from damage.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use mq_log::disk::{self, Directory, Injury, SimulatedDisk};
use mq_log::{Found, Log, LogError, Options, Position, RECORD_OVERHEAD_BYTES};

const SEGMENT: u32 = 8 << 10;
const FIRST: &str = "0000000001.log";

type Records = BTreeMap<Position, Vec<u8>>;

fn open(disk: &SimulatedDisk, synced: Position) -> Log {
    Log::open(Arc::new(disk.clone()), &Options::new(SEGMENT, 0x5eed_7a65), synced).unwrap()
}

fn flush(log: &mut Log) -> Result<(), LogError> {
    while log.appender.pending_bytes() > 0 {
        match log.appender.take(log.writer.last_segment()) {
            Some(mut batch) => log.writer.write(&mut batch)?,
            None => log.writer.extend()?,
        }
    }
    Ok(())
}

/// Writes each body in a batch of its own.
fn write(log: &mut Log, count: usize) -> Records {
    let bodies = (0..count).map(|n| format!("passage {n:0>200}").into_bytes());
    let write_one = |body: Vec<u8>| {
        let position = log.appender.append(&[&body]);
        flush(log).unwrap();
        (position, body)
    };
    bodies.map(write_one).collect()
}

/// The records that a scan finds, and how many stretches of damage.
fn replay(log: &Log) -> (Records, usize) {
    let mut scan = log.reader.scan(Position::ZERO, log.appender.end()).unwrap();
    let (mut records, mut damage) = (Records::new(), 0);
    while let Some(found) = scan.advance().unwrap() {
        match found {
            Found::Record(position, body) => drop(records.insert(position, body.to_vec())),
            Found::Damage(_) => damage += 1,
            _ => {}
        }
    }
    (records, damage)
}

fn read(log: &Log, position: Position) -> Result<Vec<u8>, LogError> {
    let mut body = Vec::new();
    log.reader.read(position, &mut body).map(|()| body)
}

fn maps_in(folder: &Path) -> usize {
    std::fs::read_to_string("/proc/self/maps").unwrap().matches(folder.to_str().unwrap()).count()
}

#[test]
fn scattered_reads_take_no_map_and_few_descriptors_and_keep_no_removed_file() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options::new(SEGMENT, 77);
    let mut log = Log::open(disk::open(folder.path()).unwrap(), &options, Position::ZERO).unwrap();
    let mut records: Vec<_> = write(&mut log, 600).into_iter().collect();
    let open_files = || {
        let links =
            std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fd.ok()?.path().read_link().ok());
        links.filter(|path| path.starts_with(folder.path())).collect::<Vec<_>>()
    };
    let before = open_files().len();
    records.sort_by_key(|(at, _)| at.offset());
    assert!(records.iter().all(|(at, body)| read(&log, *at).unwrap() == *body));
    assert!(log.writer.last_segment() > 16 && open_files().len() <= before + 12);
    assert_eq!(maps_in(folder.path()), 0);

    let first = records[0].0;
    read(&log, first).unwrap();
    log.reader.remove(first.segment()).unwrap();
    assert!(open_files().iter().all(|path| path.exists()));
    assert!(matches!(read(&log, first), Err(LogError::Damaged(_))));
}

#[test]
fn real_files_keep_records_across_segments_packing_and_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let directory = || disk::open(&folder.path().join("a/b")).unwrap();
    let mut log = Log::open(directory(), &Options::new(SEGMENT, 77), Position::ZERO).unwrap();
    let mut records = write(&mut log, 100);
    records.retain(|at, _| at.segment() > 2 || (at.segment() == 2 && at.offset() % 3 == 0));
    let live: Vec<u32> = records.keys().filter(|at| at.segment() == 2).map(|at| at.offset()).collect();
    assert!(log.reader.pack(2, &live).unwrap() < u64::from(SEGMENT) / 2);
    log.writer.recycle(1).unwrap();
    drop(log);

    let mut log = Log::open(directory(), &Options::new(2 * SEGMENT, 99), Position::ZERO).unwrap();
    records.extend(write(&mut log, 100));
    assert!(records.iter().all(|(at, body)| read(&log, *at).unwrap() == *body));
    assert_eq!(replay(&log), (records, 0));
}

#[test]
fn a_real_file_cut_under_its_map_is_damage_and_not_a_signal() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options::new(1 << 20, 77);
    let mut log = Log::open(disk::open(folder.path()).unwrap(), &options, Position::ZERO).unwrap();
    let records = write(&mut log, 1000);
    assert!(records.iter().take(100).all(|(at, body)| read(&log, *at).unwrap() == *body));
    assert_eq!(maps_in(folder.path()), 1);
    std::fs::File::options().write(true).open(folder.path().join(FIRST)).unwrap().set_len(4096).unwrap();
    assert!(matches!(read(&log, *records.keys().last().unwrap()), Err(LogError::Damaged(_))));
}

#[test]
fn every_synced_record_survives_any_crash_and_a_batch_is_whole_or_absent() {
    let mut torn = 0;
    for seed in 0..600 {
        let (disk, mut rng) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
        let (mut kept, mut unsynced) = (Records::new(), Records::new());
        for _ in 0..12 {
            let mut log = open(&disk, Position::ZERO);
            torn += u32::from(log.torn_bytes > 0);
            let (found, damage) = replay(&log);
            assert_eq!((damage, &log.damage[..]), (0, &[][..]), "seed {seed}");
            let survivors = unsynced.iter().filter(|(at, body)| found.get(at) == Some(body)).count();
            assert!(survivors == 0 || survivors == unsynced.len(), "seed {seed}: part of a batch");
            if survivors > 0 {
                kept.append(&mut unsynced);
            }
            assert!(kept.iter().all(|(at, body)| found.get(at) == Some(body)), "seed {seed}");
            assert!(found.keys().last() <= kept.keys().last() || kept.is_empty(), "seed {seed}");

            disk.halt_after(rng.u32(..60));
            while churn(&mut log, &disk, &mut rng, &mut kept, &mut unsynced).is_ok() {}
            if rng.bool() { disk.cut_power() } else { disk.restart() }
        }
    }
    assert!(torn > 100, "only {torn} crashes tore a batch");
}

/// Writes a batch, and sometimes packs or retires the oldest segment.
fn churn(
    log: &mut Log,
    disk: &SimulatedDisk,
    rng: &mut Rng,
    kept: &mut Records,
    unsynced: &mut Records,
) -> Result<(), LogError> {
    let bodies: Vec<Vec<u8>> = (0..rng.u8(1..5)).map(|_| vec![rng.u8(..); rng.usize(..900)]).collect();
    log.appender.group(bodies.iter().map(|body| body.len() + RECORD_OVERHEAD_BYTES as usize).sum());
    *unsynced = bodies.into_iter().map(|body| (log.appender.append(&[&body]), body)).collect();
    if rng.u8(..40) == 0 {
        disk.fail_next_sync();
    }
    flush(log)?;
    kept.append(unsynced);

    let oldest = kept.keys().next().unwrap().segment();
    if oldest + 1 < log.appender.end().segment() && rng.bool() {
        let share = rng.u8(..2);
        kept.retain(|at, _| at.segment() != oldest || rng.u8(..2) < share);
        let live: Vec<u32> = kept.keys().filter(|at| at.segment() == oldest).map(|at| at.offset()).collect();
        match live.is_empty() {
            true => log.writer.recycle(oldest)?,
            false => drop(log.reader.pack(oldest, &live)?),
        }
    }
    Ok(())
}

#[test]
fn a_flipped_bit_anywhere_costs_one_record_at_most_and_is_reported() {
    for byte in 0..900 {
        let disk = SimulatedDisk::new(0);
        let records = write(&mut open(&disk, Position::ZERO), 5);
        disk.injure(FIRST, Injury::FlipBit(byte * 8 + byte % 8)).unwrap();
        let (found, damage) = replay(&open(&disk, Position::ZERO));
        assert!(damage > 0 && found.len() >= 4, "byte {byte}");
        assert!(found.iter().all(|(at, body)| records[at] == *body), "byte {byte}");
    }
}

#[test]
fn a_fault_in_the_last_batch_is_damage_once_anything_vouches_for_it() {
    for (vouch, checkpoint, expected) in [(false, false, 0), (true, false, 1), (false, true, 1)] {
        let disk = SimulatedDisk::new(0);
        let mut log = open(&disk, Position::ZERO);
        let last = *write(&mut log, 3).keys().last().unwrap();
        let synced = if checkpoint { log.appender.commit() } else { Position::ZERO };
        if vouch {
            log.appender.vouch();
            flush(&mut log).unwrap();
        }
        disk.injure(FIRST, Injury::FlipBit(u64::from(last.offset() + 50) * 8)).unwrap();
        let log = open(&disk, synced);
        assert_eq!((replay(&log).1, log.torn_bytes > 0), (expected, expected == 0));
    }
}

#[test]
fn a_ruined_last_segment_is_set_aside_and_its_positions_are_not_given_again() {
    for injury in [Injury::Zero(0, u64::MAX), Injury::Truncate(0), Injury::Truncate(600)] {
        let disk = SimulatedDisk::new(0);
        let records = write(&mut open(&disk, Position::ZERO), 40);
        disk.injure("0000000002.log", injury).unwrap();
        let mut log = open(&disk, Position::ZERO);
        assert_eq!(log.damage.len(), 1, "{injury:?}");
        assert!(log.appender.end() > *records.keys().last().unwrap());
        assert!(records.keys().filter(|at| at.segment() == 1).all(|at| read(&log, *at).is_ok()));

        log.writer.recycle(2).unwrap();
        assert_eq!(
            log.reader.directory().list().unwrap().iter().filter(|name| name.ends_with(".damaged")).count(),
            1
        );
    }
}

#[test]
fn a_packed_segment_outlives_damage_to_its_table() {
    let disk = SimulatedDisk::new(0);
    let mut log = open(&disk, Position::ZERO);
    let live: Vec<Position> = write(&mut log, 40).into_keys().take(20).step_by(2).collect();
    let size = log.reader.pack(1, &live.iter().map(|at| at.offset()).collect::<Vec<_>>()).unwrap();
    disk.injure("0000000001.packed", Injury::Zero(size - 40, size)).unwrap();
    assert!(live.iter().all(|at| read(&log, *at).is_ok()));
}

#[test]
fn a_full_disk_may_be_tried_again_and_a_failed_sync_may_not() {
    let disk = SimulatedDisk::new(0);
    let mut log = open(&disk, Position::ZERO);
    disk.set_capacity(Some(disk.used()));
    assert!(log.writer.extend().unwrap_err().is_full());
    assert_eq!(disk.list().unwrap(), [FIRST]);
    disk.set_capacity(None);
    log.writer.extend().unwrap();

    disk.fail_next_sync();
    log.appender.append(&[b"passage"]);
    assert!(!flush(&mut log).unwrap_err().is_full());
    assert!(matches!(log.writer.extend(), Err(LogError::Stopped)));
}

#[test]
fn a_bad_sector_at_the_end_is_damage_and_costs_only_the_records_in_it() {
    let disk = SimulatedDisk::new(0);
    let open = || Log::open(Arc::new(disk.clone()), &Options::new(64 << 10, 7), Position::ZERO).unwrap();
    let mut log = open();
    log.writer.extend().unwrap();
    let positions: Vec<_> = (0..40).map(|number| log.appender.append(&[&[number; 100]])).collect();
    log.writer.write(&mut log.appender.take(1).unwrap()).unwrap();
    disk.injure("0000000001.log", Injury::BadSector(positions[39].offset().into())).unwrap();

    let log = open();
    assert_eq!((log.torn_bytes, log.damage.len(), log.appender.end().segment()), (0, 1, 2));
    let intact = positions.iter().filter(|&&position| log.reader.read(position, &mut Vec::new()).is_ok());
    assert!((35..40).contains(&intact.count()));
}

fn contents(disk: &SimulatedDisk) -> BTreeMap<String, Vec<u8>> {
    let read = |name: String| {
        let file = disk.open(&name).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut bytes).unwrap();
        (name, bytes)
    };
    disk.list().unwrap().into_iter().map(read).collect()
}

#[test]
fn a_later_format_in_any_segment_is_refused_before_anything_is_repaired() {
    for (name, keeps_layout) in
        [FIRST, "0000000002.log"].into_iter().flat_map(|name| [(name, true), (name, false)])
    {
        let disk = SimulatedDisk::new(0);
        let last = *write(&mut open(&disk, Position::ZERO), 40).keys().last().unwrap();
        disk.injure("0000000002.log", Injury::FlipBit(u64::from(last.offset() + 50) * 8)).unwrap();
        disk.create("0000000003.partial").unwrap();
        let (file, mut header) = (disk.open(name).unwrap(), [0; 32]);
        file.read_at(0, &mut header).unwrap();
        header[8] = 2;
        let crc = if keeps_layout { crc32fast::hash(&header[..28]) } else { 0 };
        header[28..].copy_from_slice(&crc.to_le_bytes());
        file.write_at(0, &header).unwrap();

        let (before, options) = (contents(&disk), Options::new(SEGMENT, 1));
        for synced in [Position::ZERO, last] {
            let refusal = Log::open(Arc::new(disk.clone()), &options, synced).unwrap_err();
            assert!(matches!(refusal, LogError::Version { version: 2, path } if path.ends_with(name)));
            assert!(contents(&disk) == before);
        }
    }
}

#[test]
fn a_file_with_a_number_that_no_segment_has_is_left_alone() {
    for name in ["0000000000.log", "4294967295.log", "4294967295.packed"] {
        let disk = SimulatedDisk::new(0);
        disk.create(name).unwrap();
        let records = write(&mut open(&disk, Position::ZERO), 1);
        assert_eq!(replay(&open(&disk, Position::ZERO)), (records, 0));
        assert!(disk.open(name).is_ok());
    }
}

#[test]
fn any_records_in_any_order_leave_a_log_that_works() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let mut data = vec![rng.u8(..4)];
        for _ in 0..rng.u8(..12) {
            let edges = [0, 32, 56, 4096, u32::MAX, rng.u32(..400)];
            let offset = rng.choice(edges).unwrap().to_le_bytes();
            let body = if rng.bool() { offset.to_vec() } else { vec![rng.u8(..); rng.usize(..40)] };
            data.extend([rng.u8(..3), body.len() as u8].into_iter().chain(body));
        }
        mq_log::fuzzing::segment(&data);
    }
}
