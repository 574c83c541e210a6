//! How much of each segment is in use, and so which to recycle and which to pack.

use std::collections::BTreeMap;
use std::time::Duration;

use mq_log::SegmentFile;

use super::RETRY_PAUSE;
use crate::spool::state::Extent;
use crate::spool::work::{Tidied, Tidy};

#[derive(Clone, Copy)]
struct Usage {
    file_bytes: u64,
    live_bytes: u64,
}

impl Usage {
    fn waste(&self) -> u64 {
        self.file_bytes.saturating_sub(self.live_bytes)
    }
}

pub(super) struct Space {
    /// Those that hold messages, or did.
    segments: BTreeMap<u32, Usage>,
    segment_bytes: u64,
    last_segment: u32,
    /// When to try again what the disk had no room for.
    retry_at: Option<Duration>,
}

impl Space {
    pub(super) fn new(files: &[SegmentFile], last_segment: u32, segment_bytes: u32) -> Self {
        let usage = |file: &SegmentFile| (file.segment, Usage { file_bytes: file.bytes, live_bytes: 0 });
        let segments = files.iter().map(usage).collect();
        Self { segments, segment_bytes: segment_bytes.into(), last_segment, retry_at: None }
    }

    pub(super) fn last_segment(&self) -> u32 {
        self.last_segment
    }

    pub(super) fn is_disk_full(&self) -> bool {
        self.retry_at.is_some()
    }

    pub(super) fn hold(&mut self, extent: Extent) {
        self.usage(extent).live_bytes += u64::from(extent.record_bytes);
    }

    pub(super) fn release(&mut self, extent: Extent) {
        self.usage(extent).live_bytes -= u64::from(extent.record_bytes);
    }

    fn usage(&mut self, extent: Extent) -> &mut Usage {
        let empty = Usage { file_bytes: self.segment_bytes, live_bytes: 0 };
        self.segments.entry(extent.position.segment()).or_insert(empty)
    }

    /// What there is to do behind and ahead of the present segment. Every release so far must be durable.
    pub(super) fn poll_tidy(
        &mut self,
        present: u32,
        now: Duration,
        offsets_in: impl FnOnce(u32) -> Vec<u32>,
    ) -> Option<Tidy> {
        let emptied = self.segments.extract_if(..present, |_, usage| usage.live_bytes == 0);
        let retire: Vec<_> = emptied.map(|(segment, _)| segment).collect();
        if retire.is_empty() && self.retry_at.is_some_and(|retry_at| now < retry_at) {
            return None;
        }
        let pack = self.sparsest(present).map(|segment| (segment, offsets_in(segment)));
        let is_due = !retire.is_empty() || pack.is_some() || self.last_segment == present;
        if !is_due {
            self.retry_at = None;
        }
        is_due.then_some(Tidy { present, retire, pack })
    }

    /// Packing starts only when more than half of the space is wasted, so it copies less than it frees.
    fn sparsest(&self, present: u32) -> Option<u32> {
        let closed = || self.segments.range(..present);
        let waste: u64 = closed().map(|(_, usage)| usage.waste()).sum();
        let live: u64 = closed().map(|(_, usage)| usage.live_bytes).sum();
        if waste <= live + self.segment_bytes {
            return None;
        }
        let sparse = closed().filter(|(_, usage)| usage.waste() > usage.live_bytes);
        sparse.max_by_key(|(_, usage)| usage.waste()).map(|(segment, _)| *segment)
    }

    pub(super) fn handle_tidied(&mut self, tidied: &Tidied, now: Duration) {
        self.last_segment = tidied.last_segment;
        self.retry_at = tidied.lacked_room.then_some(now + RETRY_PAUSE);
        if let Some((segment, file_bytes)) = tidied.packed {
            self.segments.entry(segment).and_modify(|usage| usage.file_bytes = file_bytes);
        }
    }
}
