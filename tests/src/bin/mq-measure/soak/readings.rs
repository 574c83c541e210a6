//! What a broker takes of its machine over time, and whether that stays flat.

use std::fs;

use mq_tests::Site;

use crate::Result;
use crate::gauges::{MIB, memory_now};

/// Each quantity's name, its unit, and how far its mean may rise by chance beyond [`GROWTH`].
const QUANTITIES: [(&str, u64, f64); 4] =
    [("RAM, MiB", MIB, 1.0), ("descriptors", 1, 2.0), ("mappings", 1, 2.0), ("disk, MiB", MIB, 2.0)];
/// From the second quarter to the last.
const GROWTH: f64 = 1.05;

pub(super) struct Readings<'a> {
    site: &'a Site,
    samples: Vec<[u64; QUANTITIES.len()]>,
}

impl<'a> Readings<'a> {
    pub(super) fn of(site: &'a Site) -> Self {
        Self { site, samples: Vec::new() }
    }

    pub(super) fn take(&mut self) -> Result<()> {
        let pid = self.site.pid();
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.count() as u64;
        let mappings = fs::read_to_string(format!("/proc/{pid}/maps"))?.lines().count() as u64;
        self.samples.push([memory_now(self.site)?, descriptors, mappings, self.site.disk_bytes()]);
        Ok(())
    }

    /// Prints a row for each quantity, and says whether all are flat.
    pub(super) fn report(&self, broker: &str) -> bool {
        let mut are_flat = true;
        for (index, (name, unit, slack)) in QUANTITIES.into_iter().enumerate() {
            let values: Vec<f64> =
                self.samples.iter().map(|sample| sample[index] as f64 / unit as f64).collect();
            are_flat &= report_quarters(&format!("{broker}: {name}"), &values, slack);
        }
        are_flat
    }
}

/// Prints one quantity's row, and says whether it is flat.
pub(super) fn report_quarters(name: &str, values: &[f64], slack: f64) -> bool {
    let quarters = [0, 1, 2, 3].map(|quarter| &values[quarter * values.len() / 4..][..values.len() / 4]);
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let cell =
        |values: &[f64]| format!("{:.1} ({:.0})", mean(values), values.iter().copied().fold(0.0, f64::max));
    let is_flat = mean(quarters[3]) <= mean(quarters[1]) * GROWTH + slack;
    println!("| {name} | {} | {} |", quarters.map(cell).join(" | "), if is_flat { "yes" } else { "no" });
    is_flat
}
