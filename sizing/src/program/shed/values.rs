//! The values that only a network to shed has.

use mq_sizing::shed::Objective;

use crate::program::source::values::number;

number!(Servers, "a number of servers above 0, such as 1 or 2.5", |servers| servers > 0.0);
number!(Headroom, "the share to use, above 0 and at most 1, such as 0.9", |share| share > 0.0
    && share <= 1.0);
number!(Share, "a share from 0 to 1, such as 0.25", |share| (0.0..=1.0).contains(&share));
number!(Chance, "a chance above 0 and below 1, such as 0.01", |chance| chance > 0.0 && chance < 1.0);
number!(Amount, "a number, 0 or more", |amount| amount >= 0.0);
number!(Window, "a whole number of messages, 1 or more", |count| count >= 1.0 && count.fract() == 0.0);
number!(Mean, "a mean other than 0, against which no error is relative", |mean| mean != 0.0);
number!(Bound, "a finite number, or no key for an open end", |_| true);

#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Goal(pub(super) Objective);

impl TryFrom<String> for Goal {
    type Error = mq_sizing::shed::UnknownObjective;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}
