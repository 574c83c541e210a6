//! What a configuration means, and how a bad one is refused.

mod channels;
#[cfg(feature = "cluster")]
mod cluster;
mod reference;

use mq_broker::Config;
use serde_json::{Value, json};

const TOLLS: &str = "rate = 333.3, service_time = '1ms', message_size = '512B', outage = '15m'";

fn report(text: &str) -> Value {
    json!(Config::from_toml(text).unwrap().report())
}

#[test]
fn a_file_opens_only_the_listeners_that_it_names() {
    assert!(!Config::from_toml("").unwrap().has_listener());
    assert_eq!(report("listen.native = '127.0.0.1:1'")["native"], "127.0.0.1:1");
    assert_eq!(json!(Config::new("data").report())["native"], "127.0.0.1:7411");
}

#[test]
fn managers_keep_the_order_of_the_file_and_declaring_a_queue_ends_auto_creation() {
    let managers = &report("[managers.zebra.queues.q]\n[managers.ant.queues.dead-letter]")["managers"];
    assert_eq!(json!([managers[0]["name"], managers[0]["auto_create"]]), json!(["zebra", false]));
    assert_eq!(json!([managers[1]["name"], managers[1]["auto_create"]]), json!(["ant", true]));
}

#[test]
fn a_stated_limit_wins_over_the_plan_and_shrinks_the_reservation() {
    let planned = report(&format!("managers.m.queues.q.sizing = {{ {TOLLS} }}"));
    assert_eq!(planned["queues"][0]["limit_messages"], 306_377);
    let capped = report(&format!("[managers.m.queues.q]\nsizing = {{ {TOLLS} }}\nmax_messages = 1000"));
    assert_eq!(capped["queues"][0]["limit_messages"], 1000);
    assert_eq!(capped["managers"][0]["reserved_disk_bytes"], 1000 * (512 + 320));
    let lifted =
        report(&format!("[managers.m.queues.q]\nsizing = {{ {TOLLS} }}\nmax_messages = 'unlimited'"));
    assert_eq!(lifted["queues"][0]["limit_messages"], Value::Null);
}

#[test]
fn a_relative_data_dir_starts_at_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("broker.toml");
    std::fs::write(&path, "\u{feff}data_dir = 'here'\r\n").unwrap();
    assert_eq!(
        json!(Config::from_file(&path).unwrap().report())["data_dir"],
        json!(folder.path().join("here"))
    );
    for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
        let text = "\u{feff}# 收费站\r\nlisten.native = '127.0.0.1:1'";
        std::fs::write(&path, text.encode_utf16().flat_map(bytes_of).collect::<Vec<_>>()).unwrap();
        assert!(Config::from_file(&path).unwrap().has_listener());
    }
    std::fs::write(&path, b"# fine\n# caf\xe9").unwrap();
    assert!(Config::from_file(&path).unwrap_err().to_string().contains("line 2: the text is not UTF-8"));
}

#[test]
fn the_budget_that_an_error_suggests_is_enough() {
    for (key, storage) in [("memory", "memory"), ("disk", "hybrid")] {
        for rate in [30, 100, 333, 900] {
            let sizing =
                format!("rate = {rate}, service_time = '1ms', message_size = '512B', outage = '15m'");
            let queue = format!("queues.q = {{ storage = '{storage}', sizing = {{ {sizing} }} }}");
            let config =
                |budget: &str| Config::from_toml(&format!("[managers.m]\n{key} = '{budget}'\n{queue}"));
            let error = config("16MiB").unwrap_err().to_string();
            config(error.split('"').nth(1).unwrap()).unwrap();
        }
    }
}

#[test]
fn every_refusal_names_the_key_and_the_fix() {
    let top = [
        ("datadir = 'x'", "datadir", "unknown key `datadir`, expected one of `data_dir`"),
        ("data_dir = ''", "data_dir", "name a folder"),
        ("listen.native = '7411'", "listen.native", "write HOST:PORT"),
        ("max_message_size = '17MiB'", "max_message_size", "at most 16MiB"),
        ("max_connections = 0", "max_connections", "write \"unlimited\""),
        ("heartbeat = '1ms'", "heartbeat", "50ms to 1h"),
        ("handshake_timeout = '1h'", "handshake_timeout", "100ms to 10m"),
        (
            &(0..257).map(|number| format!("[managers.m{number}]\n")).collect::<String>(),
            "managers",
            "at most 256",
        ),
        ("[managers.'../up']", "managers.../up", "folder"),
        ("managers.m.memory = 256", "managers.m.memory", "has no unit"),
        ("managers.m.memory = '1MiB'", "managers.m.memory", "at least 4 MiB"),
        ("managers.m.disk = '100KiB'", "managers.m.disk", "at least 8 MiB"),
        ("managers.m.disk = 0", "managers.m.disk", "write \"unlimited\""),
        ("managers.m.segment_size = '1KiB'", "managers.m.segment_size", "64KiB to 1GiB"),
        (
            "max_message_size = '1MiB'\nmanagers.m.disk = '16MiB'",
            "managers.m.disk",
            "must hold max_message_size",
        ),
        ("[managers.m.queues.'a b']", "managers.m.queues.a b", "use letters"),
        (
            "managers.m.queues.dead-letter.storage = 'memory'",
            "managers.m.queues.dead-letter.storage",
            "hybrid",
        ),
        ("managers.m.sessions = '30s'", "managers.m.sessions", "a table such as { idle_after"),
    ];
    let in_sessions = [
        ("idle = '30s'", "idle", "expected one of `idle_after`"),
        ("idle_after = 30", "idle_after", "has no unit"),
        ("idle_after = '30s'\ntarget_delay = '30ms'", "target_delay", "remove one of the two"),
        ("target_delay = '0s'", "target_delay", "cannot be zero"),
        ("memory = '100KiB'", "memory", "from 256KiB to half"),
        ("memory = '129MiB'", "memory", "from 256KiB to half"),
        ("max_ready = 0", "max_ready", "write \"unlimited\""),
        ("max_sessions = 0", "max_sessions", "write \"unlimited\""),
        ("expiry = '0s'", "expiry", "write \"unlimited\""),
        ("max_messages = 0", "max_messages", "write \"unlimited\""),
        ("max_bytes = 100", "max_bytes", "has no unit"),
        ("when_full = 'wait'", "when_full", "drop-newest"),
        ("in_flight = 0", "in_flight", "cannot be zero"),
        ("backoff = { first = '2s', max = '1s' }", "backoff.max", "at least as much"),
    ];
    let in_queue = [
        ("storage = 'disk'", "storage", "persistent"),
        ("when_full = 'drop'", "when_full", "drop-oldest"),
        ("max_messages = -1", "max_messages", "whole number"),
        ("wait_timeout = 5", "wait_timeout", "has no unit"),
        ("when_full = 'refuse'\nwait_timeout = '1s'", "wait_timeout", "remove one"),
        ("storage = 'memory'\nram_messages = 5", "ram_messages", "max_messages"),
        (
            "sizing = { rate = 1, service_time = '1ms', message_size = '2MiB' }",
            "sizing.message_size",
            "max_message_size",
        ),
        ("in_flight = 0", "in_flight", "cannot be zero"),
        ("low_priority_share = nan", "low_priority_share", "0 to 0.5"),
        ("backoff = { first = '2s', max = '1s' }", "backoff.max", "at least as much"),
        ("sizing = { rate = 5 }", "sizing", "missing key `service_time`"),
        (
            "sizing = { rate = 1000, service_time = '1ms', message_size = '1B' }",
            "sizing.rate",
            "lower the rate",
        ),
        (
            "sizing = { rate = 1, service_time = '1ms', message_size = '1B', percentile = 100 }",
            "sizing.percentile",
            "99",
        ),
        ("topics = [5]", "topics[0]", "a filter such as"),
        ("topics = ['toll/#', 'toll/#/passage']", "topics[1]", "last"),
        ("topics = [{ selector = 'lane = 1' }]", "topics[0]", "missing key `filter`"),
        ("topics = [{ filter = '#', where = 'lane = 1' }]", "topics[0].where", "`selector`"),
        ("topics = [{ filter = '#', selector = '' }]", "topics[0].selector", "remove the key"),
        ("topics = [{ filter = '#', selector = 'speed == 1' }]", "topics[0].selector", "at character 7"),
    ];
    let in_queue = in_queue.map(|(text, key, fix)| {
        (format!("[managers.m.queues.q]\n{text}"), format!("managers.m.queues.q.{key}"), fix)
    });
    let in_sessions = in_sessions.map(|(text, key, fix)| {
        (format!("[managers.m.sessions]\n{text}"), format!("managers.m.sessions.{key}"), fix)
    });
    let top = top.map(|(text, key, fix)| (text.to_owned(), key.to_owned(), fix));
    for (text, key, fix) in top.into_iter().chain(in_queue).chain(in_sessions) {
        let error = Config::from_toml(&text).unwrap_err();
        assert_eq!(error.key(), Some(key.as_str()), "{error}");
        assert!(error.to_string().contains(fix), "{error}");
    }
}

#[test]
fn a_syntax_error_names_its_line_and_a_key_cannot_steer_the_terminal() {
    assert!(Config::from_toml("strict = true\n[listen").unwrap_err().to_string().starts_with("line 2: "));
    assert!(!Config::from_toml("\"\\u001b[2J\" = 1").unwrap_err().to_string().contains('\u{1b}'));
}

#[test]
fn a_file_has_a_limit_and_an_error_repeats_little_of_it() {
    assert!(Config::from_toml(&format!("{} = 1", "k".repeat(1 << 20))).unwrap_err().to_string().len() < 5000);
    assert!(Config::from_file("/dev/zero").unwrap_err().to_string().contains("over 16 MiB"));
}

#[test]
fn the_created_queues_of_a_later_format_are_not_read() {
    let data_dir = tempfile::tempdir().unwrap();
    let folder = data_dir.path().join("main");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("FORMAT"), "weirmq 99\n").unwrap();
    std::fs::write(folder.join("queues.toml"), "q.later_key = 1").unwrap();
    assert!(Config::new(data_dir.path()).check().unwrap_err().to_string().contains("in format 99"));
}

#[test]
fn bad_shedding_is_refused_with_its_place() {
    let by_speed =
        |table: &str| format!("queues.q.shed = {{ policy = 'semantic', attribute = 'speed', {table} }}");
    let random = |keys: &str| format!("queues.q.shed = {{ policy = 'random', {keys} }}");
    let pool = |keys: &str| format!("\nqueues.r = {{}}\npools.p = {{ {keys} }}");
    let one = "utility = [{ from = 0, value = 1 }]";
    for (text, key, fix) in [
        ("queues.q.max_delay = '1s'".to_owned(), "queues.q.max_delay", "add shed"),
        (random("") + "\nqueues.q.max_delay = '1ms'", "queues.q.max_delay", "10ms"),
        (random("") + "\nqueues.q.wait_timeout = '1s'", "queues.q.wait_timeout", "when_full"),
        (random("dry_run = true") + "\nqueues.q.when_full = 'shed'", "queues.q.when_full", "no dry run"),
        ("queues.q.shed = { policy = 'fair' }".to_owned(), "queues.q.shed.policy", "`semantic`"),
        ("queues.q.shed = { policy = 'semantic' }".to_owned(), "queues.q.shed", "give attribute"),
        ("queues.dead-letter.shed.policy = 'random'".to_owned(), "queues.dead-letter.shed", "drop-oldest"),
        (random("attribute = 'speed'"), "queues.q.shed.attribute", "semantic"),
        (random("key = '$.a..b'"), "queues.q.shed.key", "dots between"),
        (random("importance = 2"), "queues.q.shed.importance", "put it in one"),
        (random("sum = 'speed'") + &pool("queues = ['q']"), "queues.q.shed.sum", "accuracy"),
        (random("tolerance = [{ delivered = 0.5, utility = 0.1 }]"), "queues.q.shed.tolerance", "concave"),
        (by_speed(""), "queues.q.shed.utility", "such as"),
        (by_speed(&format!("{one}, default = -1")), "queues.q.shed.default", ""),
        (
            by_speed("utility = [{ to = 50, value = 1 }, { from = 40, value = 2 }]"),
            "queues.q.shed.utility[1]",
            "overlaps",
        ),
        (by_speed("utility = [{ from = 9, to = 1, value = 1 }]"), "queues.q.shed.utility[0]", ""),
        (by_speed("utility = [{ is = 3, value = 1 }]"), "queues.q.shed.utility[0]", "give a range"),
        (by_speed(one) + &pool("queues = ['q'], objective = 'accuracy'"), "queues.q.shed.policy", "bias"),
        (pool("queues = []"), "pools.p.queues", "name 1 to"),
        (pool("queues = ['r', 'x']"), "pools.p.queues[1]", "no queue \"x\""),
        (pool("queues = ['r', 'r']"), "pools.p.queues[1]", "twice"),
        (pool("queues = ['r']") + "\npools.o.queues = ['r']", "pools.o.queues[0]", "in pool p"),
        (pool("queues = ['r'], objective = 'speed'"), "pools.p.objective", "throughput"),
        (pool("queues = ['r'], headroom = nan"), "pools.p.headroom", "0.9"),
        (pool("queues = ['r'], window = '1s'"), "pools.p.window", "accuracy"),
        (
            random("dry_run = true") + "\nqueues.s.shed.policy = 'random'" + &pool("queues = ['q', 's']"),
            "pools.p.queues",
            "dry run",
        ),
    ] {
        let error = Config::from_toml(&format!("[managers.m]\n{text}")).unwrap_err();
        assert_eq!(error.key(), Some(&*format!("managers.m.{key}")), "{error}");
        assert!(error.to_string().contains(fix), "{error}");
    }
}

#[test]
fn plans_that_cannot_hold_together_are_refused_with_their_arithmetic() {
    let sized = |name, keys| format!("queues.{name}.sizing = {{ {keys} }}\n");
    let slow = "rate = 400, service_time = '2ms', message_size = '1B'";
    for (text, key, arithmetic) in [
        (
            sized("a", TOLLS) + &sized("b", TOLLS) + "disk = '256MiB'",
            "disk",
            "a 306,377 × 832 B + b 306,377 × 832 B = 486.2 MiB",
        ),
        (
            sized("a", TOLLS) + &sized("b", slow) + "pools.p.queues = ['a', 'b']",
            "pools.p.servers",
            "a 333.3/s × 1ms + b 400/s × 2ms = 1.133",
        ),
        (sized("a", "auto = true, rate = 5"), "queues.a.sizing", "missing key `service_time`"),
        (sized("a", "auto = true, servers = 2"), "queues.a.sizing.servers", "measures"),
        (sized("a", "auto = true, burst = 0"), "queues.a.sizing.burst", ""),
    ] {
        let error = Config::from_toml(&format!("[managers.m]\n{text}")).unwrap_err();
        assert_eq!(error.key(), Some(&*format!("managers.m.{key}")), "{error}");
        assert!(error.to_string().contains(arithmetic), "{error}");
    }
    let plan = |keys| report(&format!("[managers.m]\n{}", sized("a", keys)))["queues"][0]["plan"].clone();
    assert_eq!(
        plan("rate = 1000, service_time = '2ms', message_size = '1B', servers = 4")["utilization"],
        0.5
    );
    assert!(
        plan("rate = 400, service_time = '2ms', message_size = '1B', batch = 10")["percentile_messages"]
            .as_u64()
            > Some(100)
    );
}
