//! The toll network, and what happens to it. Times are simulated seconds.

use serde::Serialize;

pub(crate) const QUEUE: &str = "tolls";
pub(crate) const STATIONS: usize = 100;
pub(crate) const MOST_STATIONS: usize = 400;
pub(crate) const LANES_PER_STATION: usize = 10;
/// The mean time between two passages of a lane.
pub(crate) const PASSAGE_SECONDS: f64 = 3.0;
/// The mean time that a consumer spends on a passage.
pub(crate) const SERVICE_SECONDS: f64 = 0.001;

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Scenario {
    pub(crate) shrink: u32,
    pub(crate) seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Normal,
    Outage,
    CatchUp,
    Overload,
    SecondConsumer,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Phase {
    #[serde(rename = "name")]
    pub(crate) kind: Kind,
    pub(crate) stations: usize,
    pub(crate) consumers: usize,
    /// Without a length, the phase lasts until the depth is back to normal.
    #[serde(skip)]
    pub(crate) seconds: Option<f64>,
    /// Simulated seconds to a real one, where the machine keeps up.
    #[serde(skip)]
    pub(crate) speed: f64,
}

impl Scenario {
    /// The real seconds of the rush. The broker needs about one to notice it.
    pub(crate) fn rush_seconds(self) -> f64 {
        (6.0 / f64::from(self.shrink)).max(2.0)
    }

    /// How many drivers have a session.
    pub(crate) fn drivers(self) -> u64 {
        10_000 / u64::from(self.shrink)
    }

    pub(crate) fn phases(self) -> [Phase; 5] {
        let minutes = |minutes: f64| Some(minutes * 60.0 / f64::from(self.shrink));
        let phase =
            |kind, stations, consumers, seconds, speed| Phase { kind, stations, consumers, seconds, speed };
        [
            phase(Kind::Normal, STATIONS, 1, minutes(3.0), 30.0),
            phase(Kind::Outage, STATIONS, 0, minutes(15.0), 180.0),
            phase(Kind::CatchUp, STATIONS, 1, None, 90.0),
            phase(Kind::Overload, MOST_STATIONS, 1, minutes(2.0), 40.0),
            phase(Kind::SecondConsumer, MOST_STATIONS, 2, None, 30.0),
        ]
    }
}

impl Phase {
    pub(crate) fn title(&self) -> String {
        match self.kind {
            Kind::Normal => "normal load".into(),
            Kind::Outage => "centre outage".into(),
            Kind::CatchUp => "catch-up".into(),
            Kind::Overload => format!("{} stations", self.stations),
            Kind::SecondConsumer => "second consumer".into(),
        }
    }
}

/// The passages a second of so many stations.
pub(crate) fn rate(stations: usize) -> f64 {
    (stations * LANES_PER_STATION) as f64 / PASSAGE_SECONDS
}

pub(crate) fn exponential(random: &mut fastrand::Rng, mean: f64) -> f64 {
    -mean * (1.0 - random.f64()).ln()
}
