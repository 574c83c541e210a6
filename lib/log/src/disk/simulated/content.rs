//! One file: what the page cache shows, and what the platter holds.

use std::collections::BTreeSet;
use std::{fmt, io, mem};

use fastrand::Rng;

use super::Injury;

/// The unit that a disk writes whole or not at all.
const SECTOR: usize = 512;

#[derive(Default)]
pub(super) struct Content {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced_sectors: BTreeSet<usize>,
    bad_sectors: BTreeSet<usize>,
    /// The least size since the last sync, if the file was cut.
    cut_to: Option<usize>,
}

impl Content {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.cached
    }

    pub(super) fn slice(&self, offset: usize, bytes: usize) -> io::Result<&[u8]> {
        if self.bad_sectors.range(offset / SECTOR..(offset + bytes).div_ceil(SECTOR)).next().is_some() {
            return Err(io::Error::from_raw_os_error(rustix::io::Errno::IO.raw_os_error()));
        }
        let slice = self.cached.get(offset..).and_then(|rest| rest.get(..bytes));
        slice.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    pub(super) fn resize(&mut self, size: usize) {
        if size < self.cached.len() {
            self.cut_to = Some(self.cut_to.map_or(size, |cut| cut.min(size)));
        }
        self.cached.resize(size, 0);
    }

    pub(super) fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        self.resize(self.cached.len().max(end));
        self.cached[offset..end].copy_from_slice(bytes);
        let sectors = offset / SECTOR..end.div_ceil(SECTOR);
        self.bad_sectors.retain(|sector| !sectors.contains(sector));
        self.unsynced_sectors.extend(sectors);
    }

    pub(super) fn sync(&mut self) {
        self.sync_size();
        self.write_back(|| true);
    }

    pub(super) fn forget_unsynced(&mut self) {
        self.unsynced_sectors.clear();
    }

    pub(super) fn cut_power(&mut self, rng: &mut Rng) {
        if rng.bool() {
            self.sync_size();
        }
        self.cut_to = None;
        let share = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
        self.write_back(|| rng.f64() < share);
        self.cached.clone_from(&self.durable);
    }

    pub(super) fn injure(&mut self, injury: Injury) {
        for bytes in [&mut self.cached, &mut self.durable] {
            match injury {
                Injury::FlipBit(bit) => {
                    if let Some(byte) = bytes.get_mut(bit as usize / 8) {
                        *byte ^= 1 << (bit % 8);
                    }
                }
                Injury::Zero(from, to) => {
                    bytes.iter_mut().take(to as usize).skip(from as usize).for_each(|byte| *byte = 0);
                }
                Injury::BadSector(offset) => drop(self.bad_sectors.insert(offset as usize / SECTOR)),
                Injury::Truncate(size) => bytes.truncate(size as usize),
            }
        }
    }

    fn sync_size(&mut self) {
        self.durable.truncate(self.cut_to.take().unwrap_or(usize::MAX));
        self.durable.resize(self.cached.len(), 0);
    }

    fn write_back(&mut self, mut arrives: impl FnMut() -> bool) {
        let size = self.durable.len().min(self.cached.len());
        for sector in mem::take(&mut self.unsynced_sectors).into_iter().filter(|_| arrives()) {
            let range = (sector * SECTOR).min(size)..((sector + 1) * SECTOR).min(size);
            self.durable[range.clone()].copy_from_slice(&self.cached[range]);
        }
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.cached.len())
    }
}
