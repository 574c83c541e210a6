//! Draws waiting messages at random, from one utility band or from all. Pages know their bands, also when on disk.

use std::ops::{AddAssign, Index, IndexMut};

use fastrand::Rng;

use super::{Backlog, Page, Rows};
use crate::format::{BANDS, EntryId, Row};
use crate::manager::queue::lazy::Blank;

/// How many entries each band has.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bands<T>(pub(super) [T; BANDS]);

impl<T: AddAssign + From<u32>> Bands<T> {
    pub(super) fn add(&mut self, other: &Bands<u32>) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own += more.into());
    }
}

impl Blank for Bands<u64> {
    fn blank() -> &'static Self {
        &Self([0; BANDS])
    }
}

impl<T> Index<u8> for Bands<T> {
    type Output = T;

    fn index(&self, band: u8) -> &T {
        &self.0[usize::from(band) % BANDS]
    }
}

impl<T> IndexMut<u8> for Bands<T> {
    fn index_mut(&mut self, band: u8) -> &mut T {
        &mut self.0[usize::from(band) % BANDS]
    }
}

impl Page {
    fn count(&self, band: Option<u8>) -> u64 {
        band.map_or_else(|| self.bands.0.iter().sum(), |band| self.bands[band]).into()
    }

    fn is_loaded(&self) -> bool {
        matches!(self.rows, Rows::Loaded(_))
    }
}

impl Backlog {
    pub(crate) fn lowest_band(&self) -> Option<u8> {
        (0..BANDS as u8).find(|&band| self.bands[band] > 0)
    }

    pub(crate) fn count_below(&self, band: u8) -> u64 {
        (0..band).map(|lower| self.bands[lower]).sum()
    }

    pub(crate) fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// Whether every page is in RAM.
    pub(crate) fn is_loaded(&self) -> bool {
        self.pages.values().all(Page::is_loaded)
    }

    pub(crate) fn count_in(&self, key: EntryId, band: Option<u8>) -> u64 {
        self.pages.get(&key).map_or(0, |page| page.count(band))
    }

    /// A page's odds go by how many such entries it has.
    pub(crate) fn draw_page(&self, band: Option<u8>, only_loaded: bool, random: &mut Rng) -> Option<EntryId> {
        let pages = self.pages.iter().filter(|(_, page)| !only_loaded || page.is_loaded());
        let mut counts = pages.map(|(&key, page)| (key, page.count(band)));
        let mut left = random.u64(..=counts.clone().map(|(_, count)| count).sum::<u64>().checked_sub(1)?);
        let is_drawn =
            |(_, count): &(EntryId, u64)| left.checked_sub(*count).map(|rest| left = rest).is_none();
        counts.find(is_drawn).map(|(key, _)| key)
    }

    pub(crate) fn draw_row(&self, key: EntryId, band: Option<u8>, random: &mut Rng) -> Option<Row> {
        let page = self.pages.get(&key)?;
        let Rows::Loaded(entries) = &page.rows else { return None };
        let place = random.u64(..=page.count(band).checked_sub(1)?) as usize;
        let entry = match band {
            Some(band) => entries.iter().filter(|entry| entry.row.band == band).nth(place),
            None => entries.get(place),
        };
        entry.map(|entry| entry.row)
    }
}
