//! A queue's claim on the manager's budgets.

use std::sync::Arc;

use mq_sizing::Storage;

use super::Queue;
use super::holding::HELD_BYTES;
use crate::config::{AutoSizing, QueueSettings, Reservation};
use crate::manager::commons::Commons;
use crate::shedding::Shedder;

/// The part of each budget that automatic plans may reserve between them. A queue that nobody declared stops at less,
/// or one burst could take from the others for days.
const AUTOMATIC_PARTS: u64 = 2;
const UNDECLARED_PARTS: u64 = 8;

impl Queue {
    /// Takes up its settings anew, with the budgets replanned. Its messages stay where they are.
    pub(in crate::manager) fn adopt(&mut self, settings: QueueSettings, commons: &mut Commons) {
        if settings.stated == self.settings.stated {
            Arc::make_mut(&mut self.settings).pool = settings.pool;
        } else {
            self.shedder = settings.shed.clone().map(|shed| Box::new(Shedder::new(shed)));
            self.intake.pace(settings.catch_up_rate);
            self.meter.iter_mut().for_each(|meter| meter.planned_for = None);
            self.holding.set_reserved(HELD_BYTES * Self::own_held(&settings));
            self.settings = settings.into();
        }
        if self.settings.auto.is_some() {
            Arc::make_mut(&mut self.settings).reserved = Reservation::default();
        }
        self.memory.set_reserved(self.settings.reserved.memory);
        self.disk.set_reserved(self.settings.reserved.disk);
        self.charge(commons);
    }

    /// Moves its reservations as near to its plan as the budgets allow. They never shrink below what it holds.
    pub(in crate::manager) fn reserve_plan(&mut self, auto: &AutoSizing, commons: &mut Commons) {
        let settings = Arc::make_mut(&mut self.settings);
        let Some((_, plan)) = settings.sizing.as_deref() else { return };
        let (planned_ram, bytes_each) = (plan.ram_messages, plan.ram_bytes_per_message);
        if !auto.keeps_ram_messages {
            settings.ram_messages = planned_ram;
        }
        let parts = if auto.is_declared { AUTOMATIC_PARTS } else { UNDECLARED_PARTS };
        let (wanted, budget, reserved) =
            (settings.reservation(), &mut commons.budget, &mut settings.reserved);
        let tally = self.contents.tally();
        reserved.memory = budget.memory.reserve(
            &mut self.memory,
            wanted.memory.max(reserved.memory.min(tally.memory_bytes())),
            parts,
        );
        reserved.disk = budget.disk.reserve(
            &mut self.disk,
            wanted.disk.max(reserved.disk.min(tally.disk_bytes())),
            parts,
        );
        if !auto.keeps_ram_messages && reserved.memory < wanted.memory {
            let affordable = (reserved.memory / bytes_each).max(QueueSettings::default().ram_messages);
            settings.ram_messages = planned_ram.min(affordable);
        }
        self.charge(commons);
    }

    /// How much more it may take of the budget that its backlog lives in, unless nothing is known to limit that.
    pub(in crate::manager) fn free_bytes(&self, commons: &Commons) -> Option<u64> {
        let (tally, budget) = (self.contents.tally(), &commons.budget);
        let (fund, account, used) = match self.settings.storage {
            Storage::Memory => (&budget.memory, &self.memory, tally.memory_bytes()),
            _ => (&budget.disk, &self.disk, tally.disk_bytes()),
        };
        let limit = if self.yields() { fund.yielding_limit(account) } else { fund.limit(account) };
        match self.settings.storage {
            Storage::Memory => Some(limit.saturating_sub(used)),
            _ => [commons.settings.disk.map(|_| limit.saturating_sub(used)), commons.free_disk]
                .into_iter()
                .flatten()
                .min(),
        }
    }
}
