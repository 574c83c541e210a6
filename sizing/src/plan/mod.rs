//! From a number of messages to the limits, RAM and disk of one queue.

mod shape;
mod storage;

use serde::Serialize;

pub use shape::QueueShape;
pub use storage::{Storage, UnknownStorage};

use crate::BufferSize;
use crate::cluster::SLACK_BYTES;
use crate::rounding::round_up;
use crate::units::{format_bytes, format_count, format_duration, format_number};

/// What a message costs in RAM beyond its payload.
#[doc(hidden)]
pub const RAM_OVERHEAD_BYTES: u64 = 208;
/// What a message costs on disk beyond its payload, when it comes alone and has a sync to itself.
#[doc(hidden)]
pub const DISK_OVERHEAD_BYTES: u64 = 320;
/// The same on each of a cluster's servers, when it has a record to itself.
#[doc(hidden)]
pub const CLUSTER_OVERHEAD_BYTES: u64 = 448;

/// Space comes and goes in whole segments, so the oldest and the newest are each partly unused.
const SPARE_SEGMENTS: u64 = 2;

/// The limits that a broker enforces on one queue, and what they cost. Every figure saturates at `u64::MAX`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The burst factor × the percentile, the latter taken as at least one message.
    pub burst_messages: u64,
    /// The cap on unacknowledged deliveries.
    pub in_flight: u64,
    /// Room for one published batch.
    pub batch_room: u64,
    /// The backlog at the end of the outage.
    pub outage_messages: u64,
    /// `burst_messages + in_flight + batch_room`. Past it, a queue with a log keeps messages there only.
    pub ram_messages: u64,
    /// `ram_messages + outage_messages`. At this depth the queue is full.
    pub limit_messages: u64,
    /// The payload and what a message costs in RAM beyond that.
    pub ram_bytes_per_message: u64,
    /// The payload and what a message costs on disk beyond that, or 0 for a memory queue.
    pub disk_bytes_per_message: u64,
    /// RAM for `ram_messages`, or for `limit_messages` in a memory queue.
    pub memory_bytes: u64,
    /// Disk for `limit_messages` and two segments, or 0 for a memory queue.
    pub disk_bytes: u64,
    /// What a day's admitted messages write to the log if all are persistent, or 0 for a memory queue.
    pub disk_writes_per_day_bytes: u64,
    #[serde(skip)]
    size: BufferSize,
    #[serde(skip)]
    shape: QueueShape,
}

impl Plan {
    /// Plans a queue of the given shape around a sized buffer.
    pub fn new(size: &BufferSize, shape: &QueueShape) -> Self {
        let payload_bytes = size.workload.message_size;
        let burst_messages = round_up(size.workload.burst * size.percentile_messages.max(1) as f64);
        let ram_messages = burst_messages.saturating_add(shape.in_flight).saturating_add(shape.batch_room);
        let limit_messages = ram_messages.saturating_add(size.outage_messages);
        let ram_bytes_per_message = payload_bytes.saturating_add(RAM_OVERHEAD_BYTES);
        let (resident_messages, disk_bytes_per_message, spare_bytes) = match shape.storage {
            Storage::Memory => (limit_messages, 0, 0),
            Storage::Persistent | Storage::Hybrid => (
                ram_messages,
                payload_bytes.saturating_add(DISK_OVERHEAD_BYTES),
                shape.segment_bytes.saturating_mul(SPARE_SEGMENTS),
            ),
            Storage::Replicated => (0, payload_bytes.saturating_add(CLUSTER_OVERHEAD_BYTES), SLACK_BYTES),
        };
        Self {
            burst_messages,
            in_flight: shape.in_flight,
            batch_room: shape.batch_room,
            outage_messages: size.outage_messages,
            ram_messages,
            limit_messages,
            ram_bytes_per_message,
            disk_bytes_per_message,
            memory_bytes: resident_messages.saturating_mul(ram_bytes_per_message),
            disk_bytes: limit_messages.saturating_mul(disk_bytes_per_message).saturating_add(spare_bytes),
            disk_writes_per_day_bytes: round_up(
                size.admitted_rate() * 86_400.0 * disk_bytes_per_message as f64,
            ),
            size: size.clone(),
            shape: shape.clone(),
        }
    }

    /// How each term comes about, one line each, for people to read.
    pub fn arithmetic(&self) -> Vec<String> {
        let workload = &self.size.workload;
        let [burst, in_flight, batch, outage, ram, limit, payload] = [
            self.burst_messages,
            self.in_flight,
            self.batch_room,
            self.outage_messages,
            self.ram_messages,
            self.limit_messages,
            workload.message_size,
        ]
        .map(format_count);
        let factor = format_number(workload.burst);
        let percentile = format_count(self.size.percentile_messages);
        let bytes = |total| format!("{} bytes ({})", format_count(total), format_bytes(total));

        let backlog = if workload.outage.is_zero() {
            "0 (no outage planned)".to_owned()
        } else {
            let (rate, length) = (format_number(workload.rate), format_duration(workload.outage));
            let bound = if workload.capacity.is_some() { ", up to the capacity" } else { "" };
            format!(
                "p{} of (depth + {rate}/s × {length}{bound}) = {outage}",
                format_number(workload.percentile * 100.0)
            )
        };
        let (resident, disk) = match self.shape.storage {
            Storage::Memory => (&limit, "0 (a memory queue)".to_owned()),
            Storage::Persistent | Storage::Hybrid => {
                let segments =
                    format!("{SPARE_SEGMENTS} segments × {}", format_bytes(self.shape.segment_bytes));
                let total = bytes(self.disk_bytes);
                (&ram, format!("{limit} × ({payload} + {DISK_OVERHEAD_BYTES}) B + {segments} = {total}"))
            }
            Storage::Replicated => {
                let (slack, total) = (format_bytes(SLACK_BYTES), bytes(self.disk_bytes));
                (
                    &ram,
                    format!(
                        "{limit} × ({payload} + {CLUSTER_OVERHEAD_BYTES}) B + {slack} = {total} for each replica"
                    ),
                )
            }
        };
        let memory = match self.shape.storage {
            Storage::Replicated => "0 (a replicated queue)".to_owned(),
            _ => format!("{resident} × ({payload} + {RAM_OVERHEAD_BYTES}) B = {}", bytes(self.memory_bytes)),
        };

        [
            ("burst_messages", format!("{factor} × max(1, {percentile}) = {burst}")),
            ("ram_messages", format!("{burst} + {in_flight} in flight + {batch} for one batch = {ram}")),
            ("outage_messages", backlog),
            ("limit_messages", format!("{ram} + {outage} = {limit}")),
            ("memory_bytes", memory),
            ("disk_bytes", disk),
        ]
        .map(|(term, working)| format!("{term:<15} = {working}"))
        .into()
    }
}
