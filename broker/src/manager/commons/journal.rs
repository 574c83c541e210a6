//! Gathers a manager's records for the log, and knows which of them are durable.

use std::sync::Arc;
use std::time::Duration;

use mq_log::{Appender, Batch, Position, RECORD_OVERHEAD_BYTES};

use crate::format::{Change, EntryId, IdRun, Record, encode_into};
use crate::time::Time;

/// How long records that nobody waits for may wait for company. A sync saved is wear saved.
const LINGER: Duration = Duration::from_millis(5);
/// How long the log rests before a last, empty batch vouches for the one before it.
const REST: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(1);
/// After a sync this slow of a batch this large, those who waited for it get a quarter as long to join the next.
/// Otherwise they split into two crowds that take turns, and each pays for both syncs.
const SLOW_SYNC: Duration = Duration::from_millis(2);
const CROWD_BYTES: usize = 32 << 10;
const MAX_GATHERING: Duration = Duration::from_millis(5);
const MAX_NOTE_RUNS: usize = 1024;

/// One change to many messages of a queue.
#[derive(Debug)]
struct Note {
    queue: Arc<str>,
    change: Change,
    ids: Vec<IdRun>,
}

#[derive(Debug)]
pub(crate) struct Journal {
    appender: Appender,
    notes: Vec<Note>,
    header: Vec<u8>,
    max_pending_bytes: usize,
    synced: Position,
    /// The furthest position that someone waits for.
    awaited: Position,
    writing: bool,
    /// When the last batch went to the writer, and its size.
    last_batch: (Time, usize),
    /// Until when the next one gathers, and the size at which it is complete.
    gathering: Option<(Time, usize)>,
    /// When to write what nobody waits for.
    due: Option<Time>,
    /// When to vouch for the last batch, unless that was itself a voucher.
    rest_until: Option<Time>,
    vouching: bool,
    retry_at: Option<Time>,
}

impl Journal {
    pub(crate) fn new(appender: Appender, max_pending_bytes: u64) -> Self {
        let end = appender.end();
        Self {
            appender,
            notes: Vec::new(),
            header: Vec::new(),
            max_pending_bytes: max_pending_bytes as usize,
            synced: end,
            awaited: end,
            writing: false,
            last_batch: Default::default(),
            gathering: None,
            due: None,
            rest_until: None,
            vouching: false,
            retry_at: None,
        }
    }

    pub(crate) fn synced(&self) -> Position {
        self.synced
    }

    pub(crate) fn end(&self) -> Position {
        self.appender.end()
    }

    pub(crate) fn room_bytes(&self) -> usize {
        self.appender.room_bytes()
    }

    pub(crate) fn max_group_bytes(&self) -> usize {
        self.appender.max_group_bytes()
    }

    /// Whether new messages should wait for the writer.
    pub(crate) fn is_behind(&self) -> bool {
        self.appender.pending_bytes() >= self.max_pending_bytes
    }

    /// Whether even verdicts should.
    pub(crate) fn is_congested(&self) -> bool {
        self.appender.pending_bytes() >= 2 * self.max_pending_bytes
    }

    /// Whether the disk turned down the last batch.
    pub(crate) fn is_stuck(&self) -> bool {
        self.retry_at.is_some()
    }

    /// Makes the next records, of so many bytes with their overhead, survive a crash together or not at all.
    pub(crate) fn group(&mut self, bytes: usize) {
        self.appender.group(bytes);
    }

    /// Appends a record and the bytes that follow it. Gives its position, and what it adds to those bytes.
    pub(crate) fn append(&mut self, record: &Record<'_>, rest: &[u8]) -> (Position, usize) {
        self.header.clear();
        encode_into(record, &mut self.header);
        (self.appender.append(&[&self.header, rest]), self.header.len() + RECORD_OVERHEAD_BYTES as usize)
    }

    /// Remembers a change for [`Self::flush_notes`], so that it never splits a group and many share a record.
    pub(crate) fn note(&mut self, queue: &Arc<str>, change: &Change, id: EntryId) {
        let alike = |note: &&mut Note| Arc::ptr_eq(&note.queue, queue) && note.change == *change;
        let run = IdRun { first: id, count: 1 };
        match self.notes.last_mut().filter(alike).filter(|note| note.ids.len() < MAX_NOTE_RUNS) {
            Some(note) => IdRun::extend(&mut note.ids, id),
            None => self.notes.push(Note { queue: queue.clone(), change: change.clone(), ids: vec![run] }),
        }
    }

    pub(crate) fn flush_notes(&mut self) {
        for Note { queue, change, ids } in std::mem::take(&mut self.notes) {
            self.append(&Record::Changed { queue: &queue, change, ids }, &[]);
        }
    }

    /// Asks for a sync. Once [`Self::synced`] reaches the answer, everything up to now is durable.
    pub(crate) fn gate(&mut self) -> Position {
        self.flush_notes();
        self.awaited = self.appender.end();
        self.awaited
    }

    /// As [`Self::gate`], but recovery can start from the answer.
    pub(crate) fn boundary(&mut self) -> Position {
        self.flush_notes();
        self.appender.commit();
        self.gate()
    }

    /// The batch to write now, if any. One is written at a time, and the next gathers meanwhile.
    pub(crate) fn next_batch(&mut self, now: Time, last_segment: u32) -> Option<Batch> {
        self.flush_notes();
        let pending = self.appender.pending_bytes();
        self.gathering =
            self.gathering.filter(|&(until, bytes)| now < until && pending < bytes && !self.is_behind());
        if self.writing || self.gathering.is_some() || self.retry_at.is_some_and(|at| now < at) {
            return None;
        }
        if pending == 0 {
            self.rest_until.take_if(|until| *until <= now)?;
            self.vouch();
            self.appender.shrink();
        } else if self.awaited <= self.synced
            && !self.is_behind()
            && now < *self.due.get_or_insert(now + LINGER)
        {
            return None;
        }
        (self.due, self.rest_until) = (None, None);
        self.awaited = self.appender.end();
        let batch = self.appender.take(last_segment)?;
        (self.writing, self.last_batch) = (true, (now, pending));
        Some(batch)
    }

    /// Adds an empty batch, which proves that the one before was synced. Damage to that one can then not be
    /// taken for a torn write.
    pub(crate) fn vouch(&mut self) {
        self.appender.vouch();
        self.awaited = self.appender.end();
        self.vouching = true;
    }

    /// Ends the present segment, when nothing else waits to be written, and gives the batch that does so.
    pub(crate) fn close_segment(&mut self) -> Option<Batch> {
        self.appender.close_segment();
        self.appender.take(u32::MAX)
    }

    pub(crate) fn written(&mut self, batch: Batch, now: Time) {
        let (took, bytes) = (now.since(self.last_batch.0), std::mem::take(&mut self.last_batch.1));
        self.gathering = (took >= SLOW_SYNC && bytes >= CROWD_BYTES)
            .then(|| (now + (took / 4).min(MAX_GATHERING), self.appender.pending_bytes() + bytes / 8 * 7));
        self.synced = batch.end();
        self.appender.reuse(batch);
        (self.writing, self.retry_at) = (false, None);
        self.rest_until = (!std::mem::take(&mut self.vouching)).then_some(now + REST);
    }

    pub(crate) fn not_written(&mut self, batch: Batch, now: Time) {
        self.appender.put_back(batch);
        (self.writing, self.retry_at) = (false, Some(now + RETRY));
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.writing || self.rest_until.is_some() || self.appender.pending_bytes() > 0
    }

    pub(crate) fn is_drained(&self) -> bool {
        !self.writing && self.appender.pending_bytes() == 0 && self.notes.is_empty()
    }

    pub(crate) fn wake_at(&self) -> Option<Time> {
        let gathered = self.gathering.map(|(until, _)| until);
        if self.writing { None } else { gathered.or(self.retry_at).or(self.due).or(self.rest_until) }
    }
}

#[cfg(test)]
mod tests {
    use mq_log::{Log, Options, disk};

    use super::*;

    fn publish(journal: &mut Journal, bytes: usize) {
        journal.appender.append(&[&vec![0; bytes]]);
        journal.gate();
    }

    /// A journal whose last sync, of 64 KiB, ends now after so many microseconds. One more message has come meanwhile.
    fn after_sync_of(micros: u64) -> (Journal, Time) {
        let (folder, options) = (tempfile::tempdir().unwrap(), Options::new(1 << 20, 1));
        let log = Log::open(disk::open(folder.path()).unwrap(), &options, Position::ZERO).unwrap();
        let mut journal = Journal::new(log.appender, 1 << 20);
        publish(&mut journal, 64 << 10);
        let batch = journal.next_batch(Time(0), u32::MAX).unwrap();
        publish(&mut journal, 100);
        journal.written(batch, Time(micros));
        (journal, Time(micros))
    }

    #[test]
    fn only_a_slow_sync_holds_the_next_back_and_only_until_its_crowd_or_its_time_has_come() {
        let (mut fast, now) = after_sync_of(1000);
        assert!(fast.next_batch(now, u32::MAX).is_some());

        let (mut rejoined, now) = after_sync_of(8000);
        assert!(rejoined.next_batch(now, u32::MAX).is_none());
        publish(&mut rejoined, 64 << 10);
        assert!(rejoined.next_batch(now, u32::MAX).is_some());

        for (sync, pause) in [(8000, 2000), (100_000, 5000)] {
            let (mut deserted, _) = after_sync_of(sync);
            assert!(deserted.next_batch(Time(sync + pause - 1), u32::MAX).is_none());
            assert_eq!(deserted.wake_at(), Some(Time(sync + pause)));
            assert!(deserted.next_batch(Time(sync + pause), u32::MAX).is_some());
        }
    }
}
