//! The messages that await their first delivery, in pages that come and go between RAM and the store.
//!
//! A page is changed only in RAM, and leaves RAM only once a checkpoint has saved it. So the store's copy of
//! a page that is not in RAM is always current.

mod drawing;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};

use bytes::Bytes;

use self::drawing::Bands;
use super::lazy::Lazy;
use crate::format::{EntryId, ListedPage, PageSummary, Row, SavedPage};
use crate::time::Time;

/// The simulator's pages are small, so that its short queues are paged too.
pub(super) const PAGE_ROWS: usize = if cfg!(test) { 24 } else { 1024 };
/// A page this small takes little more RAM than its summary would.
const MIN_EVICTED_ROWS: usize = 16;
const PAGE_BYTES: u64 = 320;

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) row: Row,
    /// The encoded message, if it is in RAM. It always is unless it is logged.
    pub(crate) body: Option<Bytes>,
}

#[derive(Debug)]
enum Rows {
    /// Never empty.
    Loaded(VecDeque<Entry>),
    Stored(PageSummary),
}

/// Entries of one priority, in order.
#[derive(Debug)]
struct Page {
    rows: Rows,
    /// No entry expires before this.
    earliest_expiry: Time,
    bands: Bands<u32>,
    in_store: bool,
    changed: bool,
}

impl Page {
    fn logged_rows(&self) -> Vec<Row> {
        let Rows::Loaded(entries) = &self.rows else { return Vec::new() };
        entries.iter().map(|entry| entry.row).filter(Row::is_logged).collect()
    }

    fn last(&self) -> Option<EntryId> {
        match &self.rows {
            Rows::Loaded(entries) => entries.back().map(|entry| entry.row.id),
            Rows::Stored(summary) => Some(summary.last),
        }
    }

    fn first(&self) -> Option<EntryId> {
        match &self.rows {
            Rows::Loaded(entries) => entries.front().map(|entry| entry.row.id),
            Rows::Stored(summary) => Some(summary.first),
        }
    }
}

/// How much to keep in RAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keep {
    /// The pages at either end of a priority, and those that cache bodies.
    Useful,
    Nothing,
}

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Each under the least id that it may hold.
    pages: BTreeMap<EntryId, Page>,
    /// Pages that are gone, and still in the store.
    emptied: Vec<EntryId>,
    /// The entries that the loaded pages have room for.
    slots: usize,
    bands: Lazy<Bands<u64>>,
}

impl Backlog {
    /// Takes up a saved page, and sums it up.
    pub(crate) fn restore(&mut self, key: EntryId, page: ListedPage) -> Option<PageSummary> {
        let (summary, rows) = match page {
            ListedPage::Apart(summary) => (summary.clone(), Rows::Stored(summary)),
            ListedPage::Inline(rows) => (PageSummary::of(&rows)?, self.entries_of(rows)),
        };
        let (earliest_expiry, in_store) = (summary.earliest_expiry, matches!(rows, Rows::Stored(_)));
        let bands = Bands(summary.bands);
        self.bands.add(&bands);
        self.pages.insert(key, Page { rows, earliest_expiry, bands, in_store, changed: false });
        Some(summary)
    }

    fn entries_of(&mut self, rows: Vec<Row>) -> Rows {
        let entries: VecDeque<Entry> = rows.into_iter().map(|row| Entry { row, body: None }).collect();
        self.slots += entries.capacity();
        Rows::Loaded(entries)
    }

    /// Its RAM, apart from bodies, if so many of its entries are paid for with theirs.
    pub(crate) fn bytes(&self, paid_for: u64) -> u64 {
        let slots = (self.slots as u64).saturating_sub(paid_for);
        self.pages.len() as u64 * PAGE_BYTES + slots * size_of::<Entry>() as u64
    }

    /// The first id of this rank or a later one.
    #[inline]
    pub(crate) fn first_from(&self, rank: u8) -> Option<EntryId> {
        let from = EntryId::first_of(rank);
        let first = self.pages.first_key_value().filter(|(key, _)| from <= **key);
        first.or_else(|| self.pages.range(from..).next())?.1.first()
    }

    /// The page that may hold this id. Nearly always that is the first.
    #[inline]
    fn page_of(&self, id: EntryId) -> Option<(EntryId, &Page)> {
        let first = self.pages.first_key_value().filter(|(key, page)| **key <= id && Some(id) <= page.last());
        first.or_else(|| self.pages.range(..=id).next_back()).map(|(&key, page)| (key, page))
    }

    /// The id that has waited longest, whatever its priority.
    pub(crate) fn oldest(&self) -> Option<EntryId> {
        std::iter::successors(self.first_from(0), |first| self.first_from(first.rank() + 1))
            .min_by_key(|id| id.sequence())
    }

    /// The page that must be loaded before this id can be inserted or removed.
    pub(crate) fn unloaded_page(&self, id: EntryId) -> Option<EntryId> {
        let (key, page) = self.page_of(id)?;
        matches!(&page.rows, Rows::Stored(summary) if id <= summary.last).then_some(key)
    }

    /// The page after this id's, if it is not loaded.
    pub(crate) fn unloaded_page_after(&self, id: EntryId) -> Option<EntryId> {
        let (&key, page) = self.pages.range((Excluded(id), Unbounded)).next()?;
        matches!(page.rows, Rows::Stored(_)).then_some(key)
    }

    /// The page of the first entry from this id on.
    fn page_from(&self, id: EntryId) -> Option<(EntryId, &Page)> {
        let before = self.pages.range(..=id).next_back().filter(|(_, page)| page.last() >= Some(id));
        before.or_else(|| self.pages.range(id..).next()).map(|(&key, page)| (key, page))
    }

    /// That page, if it is not loaded.
    pub(crate) fn unloaded_page_from(&self, id: EntryId) -> Option<EntryId> {
        self.page_from(id).filter(|(_, page)| matches!(page.rows, Rows::Stored(_))).map(|(key, _)| key)
    }

    /// That page's entries from this id on, if it is loaded.
    pub(crate) fn loaded_from(&self, id: EntryId) -> impl Iterator<Item = &Entry> {
        let entries = self.page_from(id).and_then(|(_, page)| match &page.rows {
            Rows::Loaded(entries) => {
                Some(entries.range(entries.partition_point(|entry| entry.row.id < id)..))
            }
            Rows::Stored(_) => None,
        });
        entries.into_iter().flatten()
    }

    /// The page in the store that has room for this id's, if that one is new and has so many entries.
    pub(crate) fn page_to_extend(&self, id: EntryId, min_rows: usize) -> Option<EntryId> {
        if self.pages.len() < 2 {
            return None;
        }
        let mut pages = self.pages.range(EntryId::first_of(id.rank())..=id).rev();
        let Page { rows: Rows::Loaded(entries), in_store: false, .. } = pages.next()?.1 else { return None };
        let (&key, Page { rows: Rows::Stored(before), .. }) = pages.next()? else { return None };
        (min_rows <= entries.len() && before.rows() as usize + entries.len() <= PAGE_ROWS).then_some(key)
    }

    /// Adds the next page to this loaded one if it is new and fits, and says whether it did.
    pub(crate) fn join_next(&mut self, key: EntryId) -> bool {
        let mut pages = self.pages.range_mut(key..EntryId::first_of(key.rank() + 1));
        let (Some((_, page)), Some((&next_key, next))) = (pages.next(), pages.next()) else { return false };
        let (Rows::Loaded(entries), Rows::Loaded(more)) = (&mut page.rows, &mut next.rows) else {
            return false;
        };
        if next.in_store || entries.len() + more.len() > PAGE_ROWS {
            return false;
        }
        self.slots -= entries.capacity() + more.capacity();
        entries.reserve_exact(more.len());
        entries.append(more);
        self.slots += entries.capacity();
        (page.earliest_expiry, page.changed) = (page.earliest_expiry.min(next.earliest_expiry), true);
        page.bands.add(&next.bands);
        self.pages.remove(&next_key);
        true
    }

    #[inline]
    pub(crate) fn insert(&mut self, entry: Entry) {
        let row = entry.row;
        self.bands[row.band] += 1;
        let keys = EntryId::first_of(row.id.rank())..=row.id;
        let before = match self.pages.last_entry() {
            Some(last) if keys.contains(last.key()) => Some(last.into_mut()),
            _ => self.pages.range_mut(keys).next_back().map(|(_, page)| page),
        };
        if let Some(page) = before
            && let Rows::Loaded(entries) = &mut page.rows
        {
            let is_last = entries.back().is_none_or(|last| last.row.id < row.id);
            if !is_last || entries.len() < PAGE_ROWS {
                self.slots -= entries.capacity();
                match is_last {
                    true => entries.push_back(entry),
                    false => entries.insert(entries.partition_point(|e| e.row.id < row.id), entry),
                }
                self.slots += entries.capacity();
                page.earliest_expiry = page.earliest_expiry.min(row.expires);
                page.changed |= row.is_logged();
                page.bands[row.band] += 1;
                return;
            }
        }
        let entries = VecDeque::from([entry]);
        self.slots += entries.capacity();
        let (rows, changed) = (Rows::Loaded(entries), row.is_logged());
        let mut bands = Bands::default();
        bands[row.band] = 1;
        self.pages
            .insert(row.id, Page { rows, earliest_expiry: row.expires, bands, in_store: false, changed });
    }

    #[inline]
    pub(crate) fn get(&self, id: EntryId) -> Option<&Entry> {
        let Rows::Loaded(entries) = &self.page_of(id)?.1.rows else { return None };
        entries.get(find(entries, id)?)
    }

    /// An entry that is about to be logged or reweighed.
    pub(crate) fn get_mut(&mut self, id: EntryId) -> Option<&mut Entry> {
        let page = self.pages.range_mut(..=id).next_back()?.1;
        let Rows::Loaded(entries) = &mut page.rows else { return None };
        page.changed = true;
        entries.get_mut(find(entries, id)?)
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: EntryId) -> Option<Entry> {
        let (key, _) = self.page_of(id)?;
        let page = self.pages.get_mut(&key)?;
        let Rows::Loaded(entries) = &mut page.rows else { return None };
        let entry = match find(entries, id)? {
            0 => entries.pop_front()?,
            place => entries.remove(place)?,
        };
        page.changed |= entry.row.is_logged();
        page.bands[entry.row.band] -= 1;
        self.bands[entry.row.band] -= 1;
        if entries.is_empty() {
            self.drop_page(key);
        }
        Some(entry)
    }

    /// Removes the first entries of the first page, if it is loaded: so many at most, and none from an expired one on.
    #[inline]
    pub(crate) fn take_run(&mut self, most: usize, now: Time, mut taken: impl FnMut(Entry)) {
        let Some((&key, page)) = self.pages.iter_mut().next() else { return };
        let Rows::Loaded(entries) = &mut page.rows else { return };
        let count = entries.iter().take(most).take_while(|entry| now < entry.row.expires).count();
        for entry in entries.drain(..count) {
            page.changed |= entry.row.is_logged();
            page.bands[entry.row.band] -= 1;
            self.bands[entry.row.band] -= 1;
            taken(entry);
        }
        if entries.is_empty() {
            self.drop_page(key);
        }
    }

    fn drop_page(&mut self, key: EntryId) {
        if let Some(Page { rows: Rows::Loaded(entries), in_store, .. }) = self.pages.remove(&key) {
            self.slots -= entries.capacity();
            self.emptied.extend(in_store.then_some(key));
        }
    }

    pub(crate) fn shrink(&mut self) {
        if self.pages.is_empty() {
            (self.pages, self.bands) = Default::default();
        }
    }

    pub(crate) fn keys(&self) -> Vec<EntryId> {
        self.pages.keys().copied().collect()
    }

    /// A page's rows, if it is loaded.
    pub(crate) fn rows(&self, key: EntryId) -> Option<Vec<Row>> {
        let Rows::Loaded(entries) = &self.pages.get(&key)?.rows else { return None };
        Some(entries.iter().map(|entry| entry.row).collect())
    }

    /// The entries that are in RAM.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = &Entry> {
        let loaded = self.pages.values().filter_map(|page| match &page.rows {
            Rows::Loaded(entries) => Some(entries),
            Rows::Stored(_) => None,
        });
        loaded.flatten()
    }

    /// Adds the expired ids of the loaded pages to `out`, for the caller to remove. Gives the time of the next
    /// expiry, and a page that holds expired entries and is not loaded.
    pub(crate) fn find_expired(&mut self, now: Time, out: &mut Vec<EntryId>) -> (Time, Option<EntryId>) {
        let (mut next, mut unloaded) = (Time::NEVER, None);
        for (&key, page) in &mut self.pages {
            match &page.rows {
                _ if now < page.earliest_expiry => {}
                Rows::Stored(_) => unloaded = unloaded.or(Some(key)),
                Rows::Loaded(entries) => {
                    let rows = entries.iter().map(|entry| &entry.row);
                    out.extend(rows.clone().filter(|row| row.expires <= now).map(|row| row.id));
                    let later = rows.map(|row| row.expires).filter(|&expires| now < expires);
                    page.earliest_expiry = later.min().unwrap_or(Time::NEVER);
                }
            }
            next = next.min(page.earliest_expiry);
        }
        (next, unloaded)
    }

    pub(crate) fn load(&mut self, key: EntryId, rows: Vec<Row>) {
        if self.pages.get(&key).is_some_and(|page| matches!(page.rows, Rows::Stored(_))) {
            let rows = self.entries_of(rows);
            self.pages.entry(key).and_modify(|page| page.rows = rows);
        }
    }

    /// The logged rows of each page that changed since the last call, unless it is new and has fewer than `min_rows`.
    pub(crate) fn save(&mut self, min_rows: usize) -> Vec<(EntryId, Option<SavedPage>)> {
        let mut changes: Vec<_> = self.emptied.drain(..).map(|key| (key, None)).collect();
        for (&key, page) in self.pages.iter_mut().filter(|(_, page)| page.changed) {
            page.changed = false;
            let rows = page.logged_rows();
            if page.in_store || rows.len() >= min_rows {
                let saved = PageSummary::of(&rows).map(|summary| SavedPage { summary, rows });
                page.in_store = saved.is_some();
                changes.push((key, saved));
            }
        }
        changes
    }

    /// Every page, as [`Self::save`] has just left it.
    pub(crate) fn list(&self) -> Vec<(EntryId, ListedPage)> {
        let listed = |page: &Page| match &page.rows {
            Rows::Stored(summary) => Some(ListedPage::Apart(summary.clone())),
            Rows::Loaded(_) if page.in_store => PageSummary::of(&page.logged_rows()).map(ListedPage::Apart),
            Rows::Loaded(_) => Some(ListedPage::Inline(page.logged_rows())),
        };
        self.pages.iter().filter_map(|(&key, page)| Some((key, listed(page)?))).collect()
    }

    /// Drops saved pages from RAM, and shows the caller each entry that goes. No checkpoint may be under way.
    pub(crate) fn evict(&mut self, keep: Keep, mut evicted: impl FnMut(&Entry)) {
        const KEPT_AT_HEAD: usize = 2;
        let mut pages = self.pages.iter_mut().peekable();
        let mut place = 0;
        while let Some((key, page)) = pages.next() {
            let is_tail = pages.peek().is_none_or(|(next, _)| next.rank() != key.rank());
            let at_an_end = is_tail || place < KEPT_AT_HEAD;
            place = if is_tail { 0 } else { place + 1 };
            let Rows::Loaded(entries) = &mut page.rows else { continue };
            let useful = || at_an_end || entries.iter().any(|entry| entry.body.is_some());
            let pinned =
                || page.changed || !page.in_store || entries.iter().any(|entry| !entry.row.is_logged());
            self.slots -= entries.capacity();
            if (is_tail && entries.len() < MIN_EVICTED_ROWS) || (keep == Keep::Useful && useful()) || pinned()
            {
                entries.shrink_to(entries.len().next_power_of_two());
                self.slots += entries.capacity();
            } else if let Some(summary) = PageSummary::of(entries.iter().map(|entry| &entry.row)) {
                entries.iter().for_each(&mut evicted);
                page.rows = Rows::Stored(summary);
            }
        }
    }

    /// Drops the bodies that the log has too, and shows the caller each entry first.
    pub(crate) fn drop_cached(&mut self, mut dropped: impl FnMut(&Entry)) {
        for page in self.pages.values_mut() {
            let Rows::Loaded(entries) = &mut page.rows else { continue };
            for entry in entries.iter_mut().filter(|entry| entry.row.is_logged()) {
                dropped(entry);
                entry.body = None;
            }
        }
    }
}

/// Entries nearly always leave from the front.
fn find(entries: &VecDeque<Entry>, id: EntryId) -> Option<usize> {
    match entries.front()?.row.id == id {
        true => Some(0),
        false => entries.binary_search_by_key(&id, |entry| entry.row.id).ok(),
    }
}
