//! Channels between real brokers.

mod gaps;
mod links;
mod rates;
mod refusals;
mod road;
mod routes;

use mq_protocol::status::Status;

/// A station whose `tolls` go to the centre's. More keys of the channel may follow.
const STATION: &str = "heartbeat = '200ms'
    [managers.station.channels.up]
    from = 'tolls'
    to = 'mq://CENTRE/tolls'
";

fn alarm<'a>(status: &'a Status, kind: &str) -> Option<&'a str> {
    status.managers[0].alarms.iter().find(|alarm| alarm.kind == kind).map(|alarm| &*alarm.text)
}
