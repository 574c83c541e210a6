//! Mean traffic as a fluid, whose rate changes in steps.

/// How a rate departs from its steady value: each entry is a time, and the change at that time. The changes
/// add up to zero.
pub(super) type Steps = Vec<(f64, f64)>;

/// A queue that is empty in steady running.
pub(super) struct Fluid {
    /// The steady rate of arrivals.
    pub(super) rate: f64,
    /// The rate at which a backlog leaves. Above `rate`.
    pub(super) max_rate: f64,
}

/// What a disturbance does to a [`Fluid`] queue.
pub(super) struct Passage {
    pub(super) peak_backlog: f64,
    /// The highest rate of arrivals.
    pub(super) peak_rate: f64,
    /// When the last of the backlog leaves.
    pub(super) empty_at: f64,
    pub(super) departures: Steps,
}

impl Fluid {
    /// Follows `arrivals` through the queue, which lets nothing leave from time 0 until `stalled_until`.
    pub(super) fn pass(&self, mut arrivals: Steps, stalled_until: f64) -> Passage {
        arrivals.extend([(0.0, 0.0), (stalled_until, 0.0)]);
        arrivals.sort_by(|left, right| left.0.total_cmp(&right.0));
        let mut passage =
            Passage { peak_backlog: 0.0, peak_rate: self.rate, empty_at: 0.0, departures: vec![] };
        let (mut inflow, mut outflow, mut backlog) = (self.rate, self.rate, 0.0);
        let mut leave_at = |time: f64, rate: f64| {
            if rate != outflow {
                passage.departures.push((time, rate - outflow));
                outflow = rate;
            }
        };

        for (index, &(start, change)) in arrivals.iter().enumerate() {
            let next = arrivals.get(index + 1).map(|step| step.0);
            // The last step is back to the steady rate, whatever rounding has made of the sum.
            inflow = if next.is_some() { inflow + change } else { self.rate };
            let end = next.unwrap_or(f64::INFINITY);
            if end == start {
                continue;
            }
            passage.peak_rate = passage.peak_rate.max(inflow);
            let max_rate = if start < stalled_until { 0.0 } else { self.max_rate };
            // A sender exactly as fast as this queue must not leave a backlog made of rounding.
            let growth =
                if (inflow - max_rate).abs() < 1e-12 * self.max_rate { 0.0 } else { inflow - max_rate };
            if growth >= 0.0 {
                leave_at(start, max_rate);
                backlog += if next.is_some() { growth * (end - start) } else { 0.0 };
                passage.peak_backlog = passage.peak_backlog.max(backlog);
            } else if backlog > 0.0 {
                leave_at(start, max_rate);
                passage.empty_at = start + backlog / -growth;
                backlog = if passage.empty_at <= end { 0.0 } else { backlog + growth * (end - start) };
                if backlog <= 0.0 {
                    leave_at(passage.empty_at.min(end), inflow);
                }
            } else {
                leave_at(start, inflow);
            }
        }
        passage
    }
}
