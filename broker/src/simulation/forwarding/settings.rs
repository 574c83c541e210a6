//! The configurations of the chain's brokers.

use fastrand::Rng;

use super::model::MAX_PAYLOAD;
use super::{CENTRE, NAMES, STATION};
use crate::Config;
use crate::config::ManagerSettings;
use crate::simulation::scenario::pick;

pub(super) fn settings(place: usize, random: &mut Rng) -> ManagerSettings {
    let name = NAMES[place];
    let mut text = String::new();
    for queue in ["tolls", "orders"] {
        text += &format!(
            "[managers.{name}.queues.{queue}]\nmax_messages = {}\nram_messages = {}\nin_flight = {}\ncatch_up_rate = {}
             when_full = 'refuse'\nmax_attempts = 'unlimited'\nbackoff = {{ first = '0ms', max = '0ms' }}\n",
            pick(random, [30, 100_000, 100_000]),
            pick(random, [0, 20, 1000]),
            pick(random, [8, 100, 4096]),
            pick(random, ["'unlimited'", "'unlimited'", "300"]),
        );
    }
    let up = (place != CENTRE).then_some(("up", "tolls", "mq://next/tolls"));
    for (channel, from, to) in
        up.into_iter().chain((place == STATION).then_some(("down", "mq://next/orders", "orders")))
    {
        text += &format!(
            "[managers.{name}.channels.{channel}]\nfrom = '{from}'\nto = '{to}'\nstall_after = '2s'\ncompress = {}\n{}\n",
            random.bool(),
            pick(random, ["", "", "max_rate = 400", "bandwidth = '100KiB/s'"]),
        );
    }
    let mut settings = Config::from_toml(&text).unwrap().managers.remove(0);
    settings.memory = pick(random, [256 << 10, 1 << 20, 16 << 20]);
    settings.sessions.memory = 32 << 10;
    settings.segment_bytes = pick(random, [32 << 10, 64 << 10]);
    if place == CENTRE {
        settings.max_message_bytes = MAX_PAYLOAD;
    }
    settings
}
