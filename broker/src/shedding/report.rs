//! What an operator is told of a queue's shedding.

use mq_protocol::status::{BandStatus, SheddingStatus};

use super::Shedder;
use crate::format::{BANDS, Drops};

/// So many standard deviations hold 99% of a normal distribution.
const Z_99: f64 = 2.576;

impl Shedder {
    pub(crate) fn status(&self, drops: &Drops, in_flight_cap: u64) -> SheddingStatus {
        let mut status = SheddingStatus::default();
        status.policy = self.settings.policy().to_owned();
        (status.dry_run, status.active) = (self.settings.dry_run, self.kept < 1.0);
        (status.plan, status.kept_share) = (self.plan_in_words(), self.kept);
        status.max_delay_seconds = self.settings.max_delay.map(|delay| delay.as_secs_f64());
        status.in_flight_cap = in_flight_cap;
        status.would_shed = self.would_shed.iter().sum();
        let (count, variance) = self.count;
        status.count_error = (!self.ranks() && count > 0.0).then(|| Z_99 * variance.sqrt() / count);
        status.bands = (0..BANDS as u8).filter_map(|band| self.band_status(band, drops)).collect();
        status
    }

    fn band_status(&self, band: u8, drops: &Drops) -> Option<BandStatus> {
        let ((_, table), mut status) = (self.settings.semantic.as_ref()?, BandStatus::default());
        (status.band, status.utility) = (band, table.band_utility(band));
        status.shed = drops.iter().filter(|own| own.band == band).map(|own| own.count).sum();
        status.would_shed = self.would_shed[usize::from(band)];
        (status.utility.is_some() || status.shed > 0).then_some(status)
    }

    fn plan_in_words(&self) -> String {
        let kept = match (self.predicate.as_ref().zip(self.settings.semantic.as_ref()), &self.settings.key) {
            _ if self.kept == 1.0 => return "keeping everything".to_owned(),
            (Some((predicate, (source, table))), _) => {
                predicate.rounded(table).describe(table, &source.to_string())
            }
            (None, Some(key)) => format!("{} by {key}", percent(self.kept)),
            (None, None) => format!("{} at random", percent(self.kept)),
        };
        format!("keeping {kept}, dropping {}", percent(1.0 - self.kept))
    }
}

/// Whole numbers, except where those would read as all or nothing.
pub(crate) fn percent(share: f64) -> String {
    let decimals = usize::from(!(0.01..=0.99).contains(&share) && share < 1.0);
    format!("{:.decimals$}%", 100.0 * share)
}
