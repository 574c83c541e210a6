//! The table of channels in `mq status`.

use mq_client::status::ChannelStatus;
use mq_sizing::units::format_count;

use crate::output::{self, age, printable};

pub(super) fn table(channels: &[ChannelStatus]) -> String {
    let header =
        vec!["channel", "from", "to", "state", "held", "in flight", "oldest", "last confirmed", "drains in"];
    output::table(header, channels.iter().map(row).collect(), 4..usize::MAX)
}

fn row(channel: &ChannelStatus) -> Vec<String> {
    let names = [&channel.name, &channel.from, &channel.to, &channel.state].map(|text| printable(text));
    let counts = [channel.accounts.held, channel.in_flight].map(format_count);
    let times = [
        channel.oldest_age_seconds.map(age),
        channel.last_confirmation_seconds.map(|seconds| format!("{} ago", age(seconds))),
        channel.drain_seconds.map(age).or(channel.falling_behind.then(|| "never".to_owned())),
    ];
    names.into_iter().chain(counts).chain(times.map(|time| time.unwrap_or("-".into()))).collect()
}
