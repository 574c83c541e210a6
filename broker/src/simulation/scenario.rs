//! What a seed makes of the configuration and the weather.

use std::sync::Arc;

use fastrand::Rng;

use super::topics::{HOLDERS, QUEUE_ROUTES};
use crate::Config;
use crate::config::ManagerSettings;

/// Persistent. It has one consumer at a time, which sees first deliveries in order.
pub(super) const VAULT: &str = "vault";
pub(super) const MIXED: &str = "mixed";
/// Drops its oldest, or sheds.
pub(super) const RING: &str = "ring";
pub(super) const RAM: &str = "ram";
/// Created on first use.
pub(super) const LATE: &str = "late";
pub(super) const QUEUES: [&str; 5] = [VAULT, MIXED, RING, RAM, LATE];

/// Each run has only some kinds of fault, so that the common ones do not hide the rare.
#[derive(Clone, Copy, Debug)]
pub(super) struct Weather {
    pub(super) full_disks: bool,
    pub(super) failed_syncs: bool,
    pub(super) damage: bool,
    pub(super) clock_jumps: bool,
    pub(super) topics: bool,
    /// The odds against a link being cut or stalled when it is next used.
    pub(super) link_odds: u32,
    pub(super) max_payload: usize,
}

impl Weather {
    pub(super) fn draw(random: &mut Rng) -> Self {
        Self {
            full_disks: random.u8(..3) == 0,
            failed_syncs: random.u8(..3) == 0,
            damage: random.u8(..4) == 0,
            clock_jumps: random.bool(),
            topics: random.bool(),
            link_odds: pick(random, [30, 300, 30_000]),
            max_payload: pick(random, [32, 400, 3000]),
        }
    }
}

pub(super) fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

/// The keys of a queue that may drop messages.
fn dropping(random: &mut Rng) -> String {
    let policy =
        pick(random, ["'random'", "'random', key = 'priority'", "'semantic', attribute = 'priority'"]);
    match pick(random, [None, Some("'unlimited'"), Some("'100ms'"), Some("'2s'")]) {
        Some(delay) => format!("max_delay = {delay}\nshed = {{ policy = {policy} }}"),
        None => "when_full = 'drop-oldest'".to_owned(),
    }
}

/// A manager far smaller than a configuration may ask for, so that a short run meets all of its limits.
pub(super) fn settings(random: &mut Rng) -> Arc<ManagerSettings> {
    let mut text = format!(
        "[managers.m]
         auto_create = true
         resends.per_user = {}
         queues.dead-letter.max_messages = {}",
        pick(random, ["1000", "1000", "1000", "4"]),
        pick(random, ["5", "'unlimited'"]),
    );
    let wait = |random: &mut Rng| {
        pick(random, ["when_full = 'refuse'", "wait_timeout = '50ms'", "wait_timeout = '3s'"])
    };
    for (name, own) in [
        (
            VAULT,
            format!(
                "storage = 'persistent'\nram_messages = {}\n{}",
                pick(random, [0, 20, 1000]),
                wait(random)
            ),
        ),
        (
            MIXED,
            format!(
                "ram_messages = {}\nlease = '2s'\nlow_priority_share = 0.2\n{}",
                pick(random, [10, 100]),
                wait(random)
            ),
        ),
        (RING, format!("ram_messages = 30\n{}", dropping(random))),
        (RAM, format!("storage = 'memory'\n{}", wait(random))),
    ] {
        let (limit, in_flight) = (pick(random, [40, 300, 100_000]), pick(random, [1, 16, 4096]));
        let attempts = pick(random, [2, 5, 50]);
        text += &format!(
            "\n[managers.m.queues.{name}]\nmax_messages = {limit}\nin_flight = {in_flight}\nmax_attempts = {attempts}
             backoff = {{ first = '5ms', max = '500ms' }}\n{own}"
        );
    }
    let routed = [
        format!("storage = 'persistent'\nmax_messages = {}\n{}", pick(random, [60, 100_000]), wait(random)),
        format!(
            "ram_messages = 20\nmax_messages = {}\n{}",
            pick(random, [60, 100_000, 100_000]),
            wait(random)
        ),
        format!("max_messages = 20\n{}", dropping(random)),
    ];
    let retries = "max_attempts = 'unlimited'\nbackoff = { first = '5ms', max = '500ms' }";
    for ((route, (name, _)), own) in QUEUE_ROUTES.into_iter().zip(HOLDERS).zip(routed) {
        let topic = match route.texts() {
            (filter, "") => format!("'{filter}'"),
            (filter, selector) => format!("{{ filter = '{filter}', selector = '{selector}' }}"),
        };
        text += &format!("\n[managers.m.queues.{name}]\ntopics = [{topic}]\n{retries}\n{own}");
    }
    text += &format!(
        "\n[managers.m.sessions]\nidle_after = {}\nmax_ready = {}\n{retries}",
        pick(random, ["'10ms'", "'300ms'", "'unlimited'"]),
        pick(random, [1, 4, 100]),
    );
    if random.bool() {
        text += &format!(
            "\n[managers.m.pools.p]\nqueues = ['{VAULT}', '{RING}', 'brim']\nheadroom = {}",
            pick(random, [0.3, 1.0])
        );
    }
    let mut settings = Config::from_toml(&text).unwrap().managers.remove(0);
    settings.memory = pick(random, [256 << 10, 1 << 20, 16 << 20]);
    settings.sessions.memory = pick(random, [32 << 10, 32 << 10, settings.memory / 8]);
    settings.segment_bytes = pick(random, [16 << 10, 64 << 10]);
    settings.disk = pick(random, [None, None, Some(3 << 20)]);
    Arc::new(settings)
}
