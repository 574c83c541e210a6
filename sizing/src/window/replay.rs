use std::time::Duration;

use super::Gaps;
use super::hours::{HourTotals, TimeOfDay};

/// One recorded use of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    // Sorting relies on this order of the fields.
    object: u32,
    unix_nanos: i64,
    utc_offset_seconds: i32,
}

impl Use {
    /// A use of the object with this number. The offset only decides its hour of the day.
    pub fn new(object: u32, unix_nanos: i64, utc_offset_seconds: i32) -> Self {
        Self { object, unix_nanos, utc_offset_seconds }
    }
}

/// Recorded uses, ready to tell exactly what any window would have given.
///
/// ```
/// use std::time::Duration;
/// use mq_sizing::window::{Replay, Use};
///
/// let uses = [0, 10, 20, 100].map(|second| Use::new(7, second * 1_000_000_000, 0));
/// let replay = Replay::new(uses.into()).expect("time passes");
/// let window = Duration::from_secs(10);
/// assert_eq!(replay.gaps().hit_rate(window), 0.5);
/// assert_eq!(replay.residence(window).share(), 0.3);
/// ```
#[derive(Clone, Debug)]
pub struct Replay {
    objects: u64,
    span: Duration,
    gaps: Gaps,
    gaps_by_hour: Vec<Option<Gaps>>,
    /// From each use to the object's next, or to the end of the recording.
    idle_spells: Vec<(TimeOfDay, u64)>,
    /// The whole recording, once for each object.
    object_time: HourTotals,
}

/// How much was in RAM under one window: the time average of the share of all the recorded objects.
#[derive(Clone, Debug)]
pub struct Residence<'a> {
    resident: HourTotals,
    object_time: &'a HourTotals,
}

impl Replay {
    /// Takes the uses in any order. The recording runs from the first to the last, so this is `None`
    /// unless they have two different times.
    pub fn new(mut uses: Vec<Use>) -> Option<Self> {
        let times = || uses.iter().map(|used| used.unix_nanos);
        let (start, end) = times().min().zip(times().max()).filter(|(start, end)| start < end)?;
        uses.sort_unstable();

        let (mut gaps, mut first_uses) = (vec![Vec::new(); 24], [0; 24]);
        let (mut idle_spells, mut object_time) = (Vec::with_capacity(uses.len()), HourTotals::default());
        let local = |used: &Use| TimeOfDay::new(used.unix_nanos, used.utc_offset_seconds);
        for history in uses.chunk_by(|a, b| a.object == b.object) {
            let (first, last) = (&history[0], &history[history.len() - 1]);
            first_uses[local(first).hour()] += 1;
            object_time
                .add(TimeOfDay::new(start, first.utc_offset_seconds), first.unix_nanos.abs_diff(start));
            for [earlier, later] in history.array_windows() {
                let gap = later.unix_nanos.abs_diff(earlier.unix_nanos);
                gaps[local(later).hour()].push(gap);
                idle_spells.push((local(earlier), gap));
            }
            idle_spells.push((local(last), end.abs_diff(last.unix_nanos)));
        }
        drop(uses);
        idle_spells.iter().for_each(|&(from, nanos)| object_time.add(from, nanos));

        let objects = first_uses.iter().sum();
        Some(Self {
            objects: objects as u64,
            span: Duration::from_nanos(end.abs_diff(start)),
            gaps: Gaps::new(gaps.concat(), objects)?,
            gaps_by_hour: gaps
                .into_iter()
                .zip(first_uses)
                .map(|(gaps, first)| Gaps::new(gaps, first))
                .collect(),
            idle_spells,
            object_time,
        })
    }

    /// The number of different objects.
    pub fn objects(&self) -> u64 {
        self.objects
    }

    /// The time from the first use to the last.
    pub fn span(&self) -> Duration {
        self.span
    }

    /// The gaps before all the uses.
    pub fn gaps(&self) -> &Gaps {
        &self.gaps
    }

    /// Each local hour of the day that has uses, from 0 to 23, with the gaps that end in it on any day.
    pub fn gaps_by_hour(&self) -> impl Iterator<Item = (u8, &Gaps)> {
        (0..).zip(&self.gaps_by_hour).filter_map(|(hour, gaps)| Some((hour, gaps.as_ref()?)))
    }

    /// What `window` keeps in RAM. It takes one pass over the uses.
    pub fn residence(&self, window: Duration) -> Residence<'_> {
        let window = u64::try_from(window.as_nanos()).unwrap_or(u64::MAX);
        let mut resident = HourTotals::default();
        self.idle_spells.iter().for_each(|&(from, nanos)| resident.add(from, nanos.min(window)));
        Residence { resident, object_time: &self.object_time }
    }
}

impl Residence<'_> {
    /// Over the whole recording, from 0 to 1.
    pub fn share(&self) -> f64 {
        self.resident.total() as f64 / self.object_time.total() as f64
    }

    /// Over one local hour of the day, if the recording covers any of it.
    pub fn share_in_hour(&self, hour: u8) -> Option<f64> {
        let hour = usize::from(hour);
        (hour < 24 && self.object_time.in_hour(hour) > 0)
            .then(|| self.resident.in_hour(hour) as f64 / self.object_time.in_hour(hour) as f64)
    }
}
