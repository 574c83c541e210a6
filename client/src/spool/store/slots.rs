//! Two files that take turns to hold the checkpoint, so that a torn write leaves the one before it.
//!
//! ```text
//! "WEIRSPL\n" | CRC of the rest: u32 | version: u32 | length: u32 | generation: u64 | wall clock in ms: u64 | JSON
//! ```
//!
//! Integers are little-endian. The length is that of the JSON. A later format must keep the magic and the place of
//! the version, and may change the rest.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut};
use mq_log::disk::{Directory, File};

use super::on;
use crate::spool::SpoolError;
use crate::spool::state::Checkpoint;

pub(super) const NAMES: [&str; 2] = ["a.state", "b.state"];
const MAGIC: &[u8; 8] = b"WEIRSPL\n";
const VERSION: u32 = 1;
const VERSION_AT: usize = MAGIC.len() + 4;
/// From the version to the wall clock.
const COVERED_HEADER_BYTES: usize = 24;
/// Room for a checkpoint with every rank, name and alarm at its longest, and for each stamp in it.
const BASE_BYTES: u64 = 48 << 10;
const STAMP_BYTES: u64 = 64;
/// No more than this is read, whatever has become of the file.
const MAX_BYTES: u64 = 1 << 20;

/// A checkpoint as it was found.
pub(super) struct Saved {
    pub(super) checkpoint: Checkpoint,
    /// Since 1970.
    pub(super) wall: Duration,
    generation: u64,
    bytes: Vec<u8>,
}

/// The newest checkpoint that is intact. It is safe to look while another process writes.
pub(super) fn newest(directory: &dyn Directory) -> Result<Option<Saved>, SpoolError> {
    let (a, b) = (read(directory, NAMES[0])?, read(directory, NAMES[1])?);
    Ok(a.into_iter().chain(b).max_by_key(|saved| saved.generation))
}

fn read(directory: &dyn Directory, name: &str) -> Result<Option<Saved>, SpoolError> {
    let file = match directory.open(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => on(directory, "open", name, opened)?,
    };
    let mut bytes = vec![0; on(directory, "measure", name, file.size())?.min(MAX_BYTES) as usize];
    match file.read_at(0, &mut bytes) {
        // Another process has replaced it since it was measured.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        read => on(directory, "read", name, read)?,
    }
    parse(&bytes).map_err(|format| SpoolError::LaterFormat { path: directory.path().join(name), format })
}

/// The checkpoint, unless it is torn or damaged. The error is a later format's version.
pub(super) fn parse(bytes: &[u8]) -> Result<Option<Saved>, u32> {
    match check(bytes) {
        Some((VERSION, covered)) => Ok(decode(covered)),
        Some((version, _)) => Err(version),
        None => version_of_other_layout(bytes).map_or(Ok(None), Err),
    }
}

/// A later version in a file that fails our check, unless it is one of ours with that word damaged.
fn version_of_other_layout(bytes: &[u8]) -> Option<u32> {
    let (head, mut rest) = bytes.split_at_checked(VERSION_AT).filter(|(head, _)| head.starts_with(MAGIC))?;
    let version = rest.try_get_u32_le().ok().filter(|version| (VERSION + 1..256).contains(version))?;
    check(&[head, &VERSION.to_le_bytes(), rest].concat()).is_none().then_some(version)
}

/// The version of an intact file, and the bytes that its checksum covers.
fn check(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let mut rest = bytes.strip_prefix(MAGIC)?;
    let (crc, covered) = (rest.try_get_u32_le().ok()?, rest);
    let (version, length) = (rest.try_get_u32_le().ok()?, rest.try_get_u32_le().ok()?);
    let covered = covered.get(..(length as usize).checked_add(COVERED_HEADER_BYTES)?)?;
    (crc32fast::hash(covered) == crc).then_some((version, covered))
}

fn decode(covered: &[u8]) -> Option<Saved> {
    let mut rest = covered.get(8..)?;
    let (generation, wall_ms) = (rest.try_get_u64_le().ok()?, rest.try_get_u64_le().ok()?);
    let checkpoint = serde_json::from_slice(rest).ok().filter(Checkpoint::is_sound)?;
    Some(Saved { checkpoint, wall: Duration::from_millis(wall_ms), generation, bytes: seal(covered) })
}

pub(super) fn encode(checkpoint: &Checkpoint, generation: u64, wall: Duration) -> Vec<u8> {
    let json = serde_json::to_vec(checkpoint).expect("every key is text, and a Vec takes all bytes");
    wrap(&json, generation, wall)
}

pub(super) fn wrap(json: &[u8], generation: u64, wall: Duration) -> Vec<u8> {
    let mut covered = Vec::with_capacity(COVERED_HEADER_BYTES + json.len());
    covered.put_u32_le(VERSION);
    covered.put_u32_le(json.len() as u32);
    covered.put_u64_le(generation);
    covered.put_u64_le(wall.as_millis() as u64);
    covered.put_slice(json);
    seal(&covered)
}

fn seal(covered: &[u8]) -> Vec<u8> {
    [MAGIC, &crc32fast::hash(covered).to_le_bytes()[..], covered].concat()
}

pub(super) struct Slots {
    directory: Arc<dyn Directory>,
    files: [Arc<dyn File>; 2],
    generation: u64,
}

impl Slots {
    /// Claims the space for checkpoints with so many stamps, and makes sure of the one that was found.
    pub(super) fn open(
        directory: Arc<dyn Directory>,
        newest: Option<&Saved>,
        stamps: u64,
    ) -> Result<Self, SpoolError> {
        let claim = |name| {
            let file = match directory.open(name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => directory.create(name),
                opened => opened,
            };
            let file = on(&*directory, "create", name, file)?;
            on(&*directory, "allocate", name, file.allocate(BASE_BYTES + stamps * STAMP_BYTES)).map(|()| file)
        };
        let files = [claim(NAMES[0])?, claim(NAMES[1])?];
        on(&*directory, "sync", "", directory.sync())?;
        let slots = Self { directory, files, generation: newest.map_or(0, |saved| saved.generation) };
        // A killed process may have left it in the cache alone, and the next save overwrites the one before it.
        if let Some(saved) = newest {
            slots.write(saved.generation, &saved.bytes)?;
        }
        Ok(slots)
    }

    pub(super) fn save(&mut self, checkpoint: &Checkpoint, wall: Duration) -> Result<(), SpoolError> {
        let generation = self.generation + 1;
        self.write(generation, &encode(checkpoint, generation, wall))?;
        self.generation = generation;
        Ok(())
    }

    fn write(&self, generation: u64, bytes: &[u8]) -> Result<(), SpoolError> {
        let slot = (generation % 2) as usize;
        on(&*self.directory, "write", NAMES[slot], self.files[slot].write_at(0, bytes))?;
        on(&*self.directory, "sync", NAMES[slot], self.files[slot].sync())
    }
}

#[cfg(test)]
mod tests {
    use mq_log::disk::{Injury, SimulatedDisk};

    use super::*;

    #[test]
    fn a_checkpoint_that_a_start_has_found_survives_a_power_cut_in_the_next_save() {
        for seed in 0..50 {
            let disk = SimulatedDisk::new(seed);
            let die_before_sync = |mut slots: Slots, logged| {
                disk.halt_after(1);
                slots.save(&Checkpoint { logged, ..Checkpoint::default() }, Duration::ZERO).unwrap_err();
            };
            let open = || Slots::open(Arc::new(disk.clone()), newest(&disk).unwrap().as_ref(), 0).unwrap();
            die_before_sync(open(), 1);
            disk.restart();
            die_before_sync(open(), 2);
            disk.cut_power();
            assert!(newest(&disk).unwrap().is_some_and(|saved| saved.checkpoint.logged >= 1), "seed {seed}");
        }
    }

    #[test]
    fn a_read_error_is_not_taken_for_a_torn_write() {
        let disk = SimulatedDisk::new(0);
        let mut slots = Slots::open(Arc::new(disk.clone()), None, 0).unwrap();
        (0..2).for_each(|_| slots.save(&Checkpoint::default(), Duration::ZERO).unwrap());
        disk.injure(NAMES[0], Injury::BadSector(0)).unwrap();
        let error = newest(&disk).err().unwrap().to_string();
        assert!(error.contains("cannot read") && error.contains(NAMES[0]), "{error}");
    }

    #[test]
    fn a_later_format_is_told_from_damage() {
        let ours = encode(&Checkpoint::default(), 1, Duration::ZERO);
        let mut covered = ours[VERSION_AT..].to_vec();
        covered[0] += 1;
        assert_eq!(parse(&seal(&covered)).err(), Some(2));
        assert_eq!(parse(b"WEIRSPL\n....\x02\0\0\0another layout").err(), Some(2));
        for bit in 0..8 * ours.len() {
            let mut damaged = ours.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(parse(&damaged), Ok(None)), "bit {bit}");
        }
    }
}
