//! The keys of a network's file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::values::{Amount, Bound, Chance, Goal, Headroom, Mean, Servers, Share, Window};
use crate::program::source::values::{Name, Rate, Time};

pub(super) type Named<T> = BTreeMap<Spanned<Name>, T>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    /// Checked before the rest is read.
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    pub(super) servers: Option<Servers>,
    pub(super) headroom: Option<Headroom>,
    #[serde(default)]
    pub(super) objective: Goal,
    #[serde(default)]
    pub(super) drop_cost: Time,
    pub(super) melt_time: Option<Spanned<Time>>,
    #[serde(default)]
    pub(super) inputs: Named<Input>,
    #[serde(default)]
    pub(super) operators: Named<Operator>,
    #[serde(default)]
    pub(super) joins: Named<Join>,
    #[serde(default)]
    pub(super) outputs: Named<Output>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an input, such as { rate = 100 }")]
pub(super) struct Input {
    pub(super) rate: Rate,
    pub(super) queued: Option<Spanned<Amount>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an operator, a table with `from` and `cost`")]
pub(super) struct Operator {
    pub(super) from: Spanned<Name>,
    pub(super) cost: Time,
    pub(super) selectivity: Option<Amount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a join, a table with `left`, `right`, `cost` and `selectivity`")]
pub(super) struct Join {
    pub(super) left: Side,
    pub(super) right: Side,
    pub(super) cost: Time,
    pub(super) selectivity: Share,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a side, such as { from = \"entries\", window = 100 }")]
pub(super) struct Side {
    pub(super) from: Spanned<Name>,
    pub(super) window: Window,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an output, a table with `from`")]
pub(super) struct Output {
    pub(super) from: Spanned<Name>,
    #[serde(default)]
    pub(super) lossless: bool,
    pub(super) importance: Option<Spanned<Amount>>,
    pub(super) tolerance: Option<Spanned<Vec<Spanned<Point>>>>,
    pub(super) aggregate: Option<Spanned<Aggregate>>,
    pub(super) attribute: Option<Spanned<Name>>,
    pub(super) utility: Option<Spanned<Vec<Spanned<Entry>>>>,
    pub(super) default: Option<Spanned<Amount>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a point, such as { delivered = 0.5, utility = 0.7 }")]
pub(super) struct Point {
    pub(super) delivered: Share,
    pub(super) utility: Share,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an aggregate, such as { window = 10000 }")]
pub(super) struct Aggregate {
    pub(super) window: Window,
    pub(super) mean: Option<Mean>,
    pub(super) deviation: Option<Amount>,
    pub(super) failure: Option<Chance>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an entry, such as { from = 0, to = 50, value = 0.2, frequency = 0.4 }"
)]
pub(super) struct Entry {
    pub(super) from: Option<Bound>,
    pub(super) to: Option<Bound>,
    pub(super) is: Option<toml::Value>,
    pub(super) value: Amount,
    pub(super) frequency: Share,
}
