use std::time::Duration;

use mq_sizing::window::{Delays, Gaps, Replay, Requirement, Unreachable};
use serde::{Serialize, Serializer};

use super::curves::Curves;
use super::recording::{self, Summary};
use super::{Flags, svg};
use crate::program::failure::Failure;
use crate::program::trace::Reader;

/// Everything the command has to say. Its fields are the JSON object's.
#[derive(Serialize)]
pub(crate) struct Report {
    #[serde(skip)]
    pub(super) delays: Delays,
    #[serde(skip)]
    pub(super) target_delay: Duration,
    pub(super) required_hit_rate: Option<f64>,
    #[serde(flatten)]
    pub(super) verdict: Verdict,
    #[serde(flatten)]
    pub(super) traced: Option<Traced>,
}

/// What a trace adds.
#[derive(Serialize)]
pub(super) struct Traced {
    #[serde(flatten)]
    pub(super) answer: Answer,
    pub(super) trace: Summary,
    pub(super) windows: Vec<Point>,
    pub(super) hours: Vec<Hour>,
    #[serde(skip)]
    pub(super) curves: Curves,
}

#[derive(Serialize)]
pub(super) struct Hour {
    pub(super) hour: u8,
    pub(super) uses: u64,
    #[serde(flatten)]
    pub(super) verdict: Verdict,
    #[serde(flatten)]
    pub(super) answer: Answer,
}

/// What one window gives.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Point {
    #[serde(rename = "window_seconds", serialize_with = "seconds")]
    pub(super) window: Duration,
    pub(super) hit_rate: f64,
    /// `None` in an hour that the trace only touches with its last instant.
    pub(super) resident_share: Option<f64>,
    #[serde(rename = "mean_delay_seconds", serialize_with = "seconds")]
    pub(super) mean_delay: Duration,
}

/// Why the target cannot be met, if it cannot.
#[derive(Clone, Copy, Serialize)]
#[serde(into = "VerdictFields")]
pub(super) struct Verdict(pub(super) Option<Unreachable>);

#[derive(Serialize)]
struct VerdictFields {
    reachable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    best_delay_seconds: Option<f64>,
}

/// The window that meets the target, or else the one to settle for.
#[derive(Clone, Copy, Serialize)]
#[serde(into = "AnswerFields")]
pub(super) struct Answer {
    pub(super) point: Point,
    pub(super) meets_target: bool,
}

/// A window that misses the target is set apart, so that a script cannot take it for one that meets it.
#[derive(Serialize)]
struct AnswerFields {
    window_seconds: Option<f64>,
    hit_rate: Option<f64>,
    resident_share: Option<f64>,
    mean_delay_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fallback: Option<Point>,
}

impl Report {
    /// Also writes the plot, if the flags ask for one.
    pub(crate) fn new(flags: &Flags) -> Result<Self, Failure> {
        let (delays, target_delay, windows) = (flags.delays()?, flags.target_delay, flags.windows()?);
        let requirement = delays.requirement(target_delay);
        let required_hit_rate = requirement.ok().map(Requirement::hit_rate);
        let verdict = Verdict(requirement.err());
        let mut report = Self { delays, target_delay, required_hit_rate, verdict, traced: None };
        if let Some(reader) = Reader::open(&flags.trace)? {
            let (replay, summary) = recording::read(reader, flags.id_column.as_deref())?;
            let (verdict, traced) = report.replay(&replay, summary, windows);
            if let Some(path) = &flags.plot {
                svg::save(path, &traced, required_hit_rate)?;
            }
            (report.verdict, report.traced) = (verdict, Some(traced));
        }
        Ok(report)
    }

    fn replay(&self, replay: &Replay, trace: Summary, windows: &[Duration]) -> (Verdict, Traced) {
        let point = |gaps: &Gaps, hour: Option<u8>, window| {
            let (hit_rate, residence) = (gaps.hit_rate(window), replay.residence(window));
            let resident_share = hour.map_or(Some(residence.share()), |hour| residence.share_in_hour(hour));
            Point { window, hit_rate, resident_share, mean_delay: self.delays.mean(hit_rate) }
        };
        let choose = |gaps: &Gaps, hour| {
            let choice = gaps.choose(self.delays, self.target_delay);
            let answer =
                Answer { point: point(gaps, hour, choice.window), meets_target: choice.verdict.is_ok() };
            (Verdict(choice.verdict.err()), answer)
        };
        let hours = replay.gaps_by_hour().map(|(hour, gaps)| {
            let (verdict, answer) = choose(gaps, Some(hour));
            Hour { hour, uses: gaps.uses(), verdict, answer }
        });
        let (verdict, answer) = choose(replay.gaps(), None);
        let traced = Traced {
            answer,
            trace,
            windows: windows.iter().map(|&window| point(replay.gaps(), None, window)).collect(),
            hours: hours.collect(),
            curves: Curves::new(replay, answer.point.window),
        };
        (verdict, traced)
    }
}

impl From<Verdict> for VerdictFields {
    fn from(Verdict(unreachable): Verdict) -> Self {
        Self {
            reachable: unreachable.is_none(),
            reason: unreachable.map(|why| format!("the target cannot be met: {why}")),
            best_delay_seconds: unreachable.map(|why| why.best_delay().as_secs_f64()),
        }
    }
}

impl From<Answer> for AnswerFields {
    fn from(Answer { point, meets_target }: Answer) -> Self {
        let met = meets_target.then_some(point);
        Self {
            window_seconds: met.map(|point| point.window.as_secs_f64()),
            hit_rate: met.map(|point| point.hit_rate),
            resident_share: met.and_then(|point| point.resident_share),
            mean_delay_seconds: met.map(|point| point.mean_delay.as_secs_f64()),
            fallback: (!meets_target).then_some(point),
        }
    }
}

fn seconds<S: Serializer>(duration: &Duration, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(duration.as_secs_f64())
}
