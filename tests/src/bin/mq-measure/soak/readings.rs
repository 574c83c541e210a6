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
            let quarters =
                [0, 1, 2, 3].map(|quarter| &values[quarter * values.len() / 4..][..values.len() / 4]);
            let means = quarters.map(|values| values.iter().sum::<f64>() / values.len() as f64);
            let cell = |quarter: usize| {
                format!(
                    "{:.1} ({:.0})",
                    means[quarter],
                    quarters[quarter].iter().copied().fold(0.0, f64::max)
                )
            };
            let is_flat = means[3] <= means[1] * GROWTH + slack;
            println!(
                "| {broker}: {name} | {} | {} |",
                [0, 1, 2, 3].map(cell).join(" | "),
                if is_flat { "yes" } else { "no" }
            );
            are_flat &= is_flat;
        }
        are_flat
    }
}
