//! A broker that crashes and starts again by itself, for simulations with more than a broker in them.

use std::sync::Arc;

use fastrand::Rng;
use mq_log::disk::{Directory, SimulatedDisk};
use mq_protocol::frame::BrokerFrame;
use mq_protocol::status::{ManagerStatus, QueueStatus};

use super::node::{Node, Sabotage};
use crate::config::ManagerSettings;
use crate::manager::Manager;
use crate::manager::io::{ConnectionId, DiskFault, Stride};
use crate::storage::recover;
use crate::time::{Time, WallTime};

/// How a life has ended.
pub(super) struct End {
    pub(super) is_crash: bool,
    pub(super) is_store_lost: bool,
}

pub(super) struct Site {
    pub(super) settings: Arc<ManagerSettings>,
    disk: SimulatedDisk,
    disk_is_full: bool,
    /// What a restore brings back. At first it is empty, which makes that a wipe.
    copy: SimulatedDisk,
    node: Option<Node>,
    /// The manager's time less the true time.
    offset: i64,
    is_woken: bool,
    is_ending: bool,
}

impl Site {
    pub(super) fn new(settings: ManagerSettings, sabotage: Option<Sabotage>, random: &mut Rng) -> Self {
        let disk = SimulatedDisk::new(random.u64(..));
        if let Some(Sabotage::Disk(lie)) = sabotage {
            disk.lie(lie);
        }
        let (settings, copy) = (Arc::new(settings), SimulatedDisk::new(0));
        Self {
            settings,
            disk,
            disk_is_full: false,
            copy,
            node: None,
            offset: 0,
            is_woken: false,
            is_ending: false,
        }
    }

    /// Starts it, unless it runs.
    pub(super) fn start(&mut self, now: Time, random: &mut Rng) {
        if self.node.is_some() {
            return;
        }
        let directory: Arc<dyn Directory> = Arc::new(self.disk.clone());
        match recover(&directory, &self.settings, WallTime(now.0 as i64), random) {
            Ok(recovered) => {
                self.offset = recovered.manager().now().0 as i64 - now.0 as i64;
                (self.node, self.is_ending) = (Some(Node::new(recovered.start(), None)), false);
            }
            Err(DiskFault::Full(_)) => self.calm_down(),
            Err(fault) => panic!("the broker does not start: {fault}"),
        }
    }

    pub(super) fn is_serving(&self) -> bool {
        self.node.is_some() && !self.is_ending
    }

    /// For input, unless it takes none now.
    pub(super) fn manager(&mut self) -> Option<&mut Manager> {
        self.is_woken = true;
        self.node.as_mut().map(|node| &mut node.manager).filter(|manager| !manager.is_congested())
    }

    pub(super) fn is_down(&self) -> bool {
        self.node.is_none()
    }

    pub(super) fn status(&self) -> Option<(ManagerStatus, Vec<QueueStatus>)> {
        self.node.as_ref().map(|node| node.manager.status())
    }

    pub(super) fn depth(&self) -> u64 {
        self.node.as_ref().map_or(1, |node| node.manager.depths().map(|(_, depth)| depth).sum())
    }

    pub(super) fn set_time(&mut self, now: Time) {
        let own = Time(now.0.saturating_add_signed(self.offset));
        self.node.iter_mut().for_each(|node| node.manager.set_time(own, WallTime(now.0 as i64)));
    }

    pub(super) fn work(&mut self, worker: usize) {
        self.node.iter_mut().for_each(|node| _ = node.work(worker));
    }

    pub(super) fn report(&mut self, worker: usize) {
        self.is_woken |= self.node.as_mut().is_some_and(|node| node.report(worker));
    }

    /// As under the real driver, a manager that forgets to ask for a wake-up gets none.
    pub(super) fn advance(&mut self) -> Vec<(ConnectionId, BrokerFrame)> {
        let is_woken = std::mem::take(&mut self.is_woken);
        let is_due = |node: &&mut Node| is_woken || node.alarm.is_some_and(|time| time <= node.manager.now());
        self.node
            .as_mut()
            .filter(is_due)
            .filter(|_| !self.disk.is_halted())
            .map_or_else(Vec::new, Node::advance)
    }

    /// What a start would find now.
    pub(super) fn disk(&self) -> Arc<dyn Directory> {
        mq_log::disk::overlay(Arc::new(self.disk.clone()))
    }

    pub(super) fn node(&mut self) -> Option<&mut Node> {
        self.node.as_mut()
    }

    pub(super) fn take_stride(&mut self) -> Option<Stride> {
        self.node.as_mut()?.stride.take()
    }

    /// It will crash within a few changes to its disk.
    pub(super) fn doom(&mut self, random: &mut Rng) {
        if self.node.is_some() {
            self.disk.halt_after(random.u32(..8));
        }
    }

    pub(super) fn stop(&mut self) {
        if let Some(node) = &mut self.node {
            node.manager.stop();
            (self.is_ending, self.is_woken) = (true, true);
        }
    }

    pub(super) fn toggle_full_disk(&mut self, random: &mut Rng) {
        self.disk_is_full ^= true;
        self.disk.set_capacity(self.disk_is_full.then(|| self.disk.used() + random.u64(..20_000)));
    }

    pub(super) fn calm_down(&mut self) {
        self.disk_is_full = false;
        self.disk.set_capacity(None);
        if !self.disk.is_halted() {
            self.disk.halt_after(u32::MAX);
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.node.as_ref().is_some_and(|node| self.disk.is_halted() || node.manager.stopped().is_some())
    }

    pub(super) fn end(&mut self, may_lose_store: bool, random: &mut Rng) -> End {
        let mut end = End { is_crash: self.disk.is_halted(), is_store_lost: false };
        self.disk.halt_after(0);
        self.node = None;
        if random.u8(..4) > 0 {
            self.disk.cut_power()
        } else {
            self.disk.restart()
        }
        match random.u8(..6) {
            0..2 if may_lose_store => self.copy = duplicate(&self.disk, random),
            2 if may_lose_store => {
                tracing::debug!(site = self.settings.name, "restored");
                self.disk = duplicate(&self.copy, random);
                end.is_store_lost = true;
            }
            _ => {}
        }
        end
    }
}

fn duplicate(disk: &SimulatedDisk, random: &mut Rng) -> SimulatedDisk {
    let copy = SimulatedDisk::new(random.u64(..));
    for name in disk.list().unwrap() {
        let (from, to) = (disk.open(&name).unwrap(), copy.create(&name).unwrap());
        let mut bytes = vec![0; from.size().unwrap() as usize];
        from.read_at(0, &mut bytes).and_then(|()| to.write_at(0, &bytes)).and_then(|()| to.sync()).unwrap();
    }
    copy.sync().unwrap();
    copy
}
