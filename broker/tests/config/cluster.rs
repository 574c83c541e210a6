//! What a replicated queue cannot do is refused in its configuration.

use mq_broker::Config;
use serde_json::json;

const CLUSTER: &str =
    "[managers.m]\ncluster.servers = ['nats://127.0.0.1:4222']\nqueues.q.storage = 'replicated'\n";

#[test]
fn each_refusal_names_the_key_and_the_fix() {
    let channel = "channels.c = { from = 'q', to = 'mq://far/q' }";
    for (more, key, fix) in [
        ("queues.q.ram_messages = 5", "queues.q.ram_messages", "no backlog"),
        ("queues.q.when_full = 'drop-oldest'", "queues.q.when_full", "cannot drop"),
        ("queues.q.low_priority_share = 0.1", "queues.q.low_priority_share", "order of arrival"),
        ("queues.q.catch_up_rate = 5", "queues.q.catch_up_rate", "one rate"),
        ("queues.q.sizing.auto = true", "queues.q.sizing.auto", "stated plan"),
        ("queues.q.shed = { policy = 'random', importance = 2 }", "queues.q.shed.importance", "no pool"),
        ("pools.p.queues = ['q']", "pools.p.queues", "leave it out"),
        ("queues.q.partitions = 65", "queues.q.partitions", "at most 64"),
        ("queues.q.partition_key = 'plate'", "queues.q.partition_key", "one partition"),
        (&format!("queues.q.partitions = 2\n{channel}"), "queues.q.partitions", "one order"),
        ("queues.r.partitions = 2", "queues.r.partitions", "replicated"),
        ("queues.dead-letter.storage = 'replicated'", "queues.dead-letter.storage", "its own dead letters"),
        (
            "queues.q.topics = ['a/+']\nqueues.r.topics = ['+/b/#']",
            "queues.q.topics[0]",
            "keep their filters apart",
        ),
        ("queues.q.topics = ['a/#/b']", "queues.q.topics[0]", "#"),
        ("cluster.replicas = 6", "cluster.replicas", "at most 5"),
        ("cluster.user = 'weir'", "cluster.user", "password_file"),
        ("cluster.duplicate_window = '100d'", "cluster.duplicate_window", "resends.keep"),
    ] {
        let error = Config::from_toml(&format!("{CLUSTER}{more}")).unwrap_err().to_string();
        assert!(error.contains(&format!("managers.m.{key}: ")) && error.contains(fix), "{more}: {error}");
    }
    for (from, to, fix) in [
        ("cluster.servers", "# ", "needs the manager's `cluster` table"),
        ("'replicated'", "'hybrid'", "no queue uses this"),
        ("'nats://127.0.0.1:4222'", "", "name the cluster's servers"),
        ("nats://", "http://", "servers[0]"),
        ("nats://", "nats://weir:sesame@", "credentials go in"),
    ] {
        let error = Config::from_toml(&CLUSTER.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(fix) && !error.contains("sesame"), "{to}: {error}");
    }
}

#[test]
fn a_topic_may_also_go_to_a_local_queue_that_never_refuses() {
    let routes = "queues.q.topics = ['a/+']\nqueues.r.topics = ['a/b/c', '$a/+']\nqueues.s = { topics = ['#'], shed.policy = 'random' }";
    Config::from_toml(&format!("{CLUSTER}{routes}")).unwrap();
}

#[test]
fn its_plan_reserves_the_clusters_disk_and_none_of_the_brokers() {
    let sizing =
        "queues.q.sizing = { rate = 333.3, service_time = '1ms', message_size = '512B', outage = '15m' }";
    let report =
        json!(Config::from_toml(&format!("{CLUSTER}{sizing}\nqueues.q.partitions = 4")).unwrap().report());
    assert_eq!(report["managers"][0]["reserved_disk_bytes"], 0);
    assert_eq!(report["queues"][0]["limit_messages"], 306_377);
    assert_eq!(report["queues"][0]["replication"]["partition_bytes"], 306_377 * (512 + 448) / 2 + (64 << 20));
}
