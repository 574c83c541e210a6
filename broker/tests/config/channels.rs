//! What the configuration of channels means, and how a bad one is refused.

use mq_broker::Config;
use serde_json::json;

const SIZED: &str =
    "queues.q.sizing = { rate = 100, service_time = '1ms', message_size = '1000B', outage = '1m' }";

fn manager(keys: &str) -> Result<Config, String> {
    Config::from_toml(&format!("[managers.m]\n{keys}")).map_err(|error| error.to_string())
}

#[test]
fn ends_and_bandwidths_are_read_in_every_form() {
    for (to, bandwidth, address, bytes) in [
        ("mq://centre/q", "64KiB/s", "mq://centre:7411/q", 65_536),
        ("mq://[::1]:7511/a/b@province", "2Mbit/s", "mq://[::1]:7511/a/b@province", 250_000),
        ("other", "9.6 kbit/s", "other@m", 1200),
    ] {
        let config =
            manager(&format!("channels.c = {{ from = 'q', to = '{to}', bandwidth = '{bandwidth}' }}"));
        let channel = &json!(config.unwrap().report())["managers"][0]["channels"][0];
        assert_eq!(json!([channel["to"], channel["bandwidth_bytes"]]), json!([address, bytes]));
    }
}

#[test]
fn a_bad_channel_is_refused_with_its_place_and_cause() {
    let channel = |keys: &str| format!("channels.c = {{ from = 'q', {keys} }}");
    let far = |keys: &str| channel(&format!("to = 'mq://h/q', {keys}"));
    let pool =
        |keys: &str| format!("{SIZED}\nqueues.r = {{}}\n{}\npools.p = {{ {keys} }}", far("compress = false"));
    for (keys, place, cause) in [
        (channel("to = 'mq://h:7411'"), "c.to", "names no queue"),
        (channel("to = 'mq://h:99999/q'"), "c.to", "HOST:PORT"),
        (channel("to = 'tcp://h/q'"), "c.to", "only mq://"),
        (channel("to = 'q@nobody'"), "c.to", "no manager"),
        (channel("to = '~reply'"), "c.to", "temporary"),
        (channel("to = 'q'"), "c.to", "break the loop"),
        (channel("to = 'r' }\nchannels.d = { from = 'r', to = 'q'"), "c.to", "break the loop"),
        (channel("to = 'r' }\nchannels.d = { from = 'q', to = 's'"), "d.from", "channel c forwards this"),
        (format!("queues.r = {{}}\n{}", channel("to = 'r'")), "c.from", "declares no queue"),
        ("channels.c = { from = 'mq://a/q', to = 'mq://b/q' }".to_owned(), "c.to", "both ends"),
        ("channels.c = { from = '$topics', to = 'q' }".to_owned(), "c.from", "route them to a queue"),
        ("channels.c = { from = 'dead-letter', to = 'q' }".to_owned(), "c.from", "nowhere to go"),
        (far("bandwidth = '2MiB'"), "c.bandwidth", "not a bandwidth"),
        (far("max_rate = 0"), "c.max_rate", "unlimited"),
        (far("stall_after = '10ms'"), "c.stall_after", "1s to 24h"),
        (format!("{SIZED}\n{}", far("max_rate = 100")), "c.max_rate", "never catch up"),
        (format!("{SIZED}\n{}", far("bandwidth = '90kB/s'")), "c.bandwidth", "never catch up"),
        (format!("{SIZED}\nqueues.q.catch_up_rate = 99"), "q.catch_up_rate", "never end"),
        (pool("queues = ['q'], bandwidth = '90kB/s'"), "p.bandwidth", "never catch up"),
        (pool("queues = ['q', 'r'], bandwidth = '1MB/s'"), "p.queues[1]", "no channel forwards"),
        (pool("queues = ['q'], bandwidth = '1MB/s', servers = 2"), "p.servers", "is a link"),
    ] {
        let error = manager(&keys).expect_err(&keys);
        assert!(error.contains(place) && error.contains(cause), "{keys}: {error}");
    }
}
