//! Flags, signals and systemd.

use std::process::Stdio;

use mq_client::ErrorCode;
use mq_tests::{Http, Site, fill, program, soon};
use serde_json::Value;
use tokio::net::UnixDatagram;
use tokio::process::Command;

use super::HTTP;
use crate::small;

#[tokio::test]
async fn flags_beat_the_environment_which_beats_the_file() {
    let site = Site::new(
        "data_dir = 'file'\nlisten = { native = '127.0.0.1:1', mqtt = '127.0.0.1:1', http = '127.0.0.1:1' }",
    );
    let mut command = Command::new(program("mq-broker"));
    command.env("MQ_CONFIG", site.path("broker.toml")).env("MQ_DATA_DIR", "environment");
    command.env("MQ_LISTEN_MQTT", "127.0.0.1:2").env("MQ_LISTEN_HTTP", "127.0.0.1:2").args([
        "check",
        "--json",
        "--http",
        "127.0.0.1:3",
    ]);
    let report: Value =
        serde_json::from_slice(&command.stderr(Stdio::inherit()).output().await.unwrap().stdout).unwrap();
    let found = ["data_dir", "native", "mqtt", "http"].map(|key| report[key].as_str().unwrap());
    assert_eq!(found, ["environment", "127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"]);
}

#[tokio::test]
async fn a_reload_changes_queues_under_live_clients_and_a_bad_one_changes_nothing() {
    let config = |queues: &str| format!("[managers.m.queues]\n{queues}");
    let site = Site::start(&config("q = { max_messages = 2, when_full = 'refuse' }\nold = {}")).await;
    let client = site.client().await;
    fill(&client, "q", 0..2, small).await;
    fill(&client, "old", 0..2, small).await;
    let (publisher, good) = (
        client.publisher("q").unwrap(),
        config("q = { max_messages = 3, when_full = 'refuse' }\nnew.topics = ['t']"),
    );
    for (bad, cause) in [
        (format!("{good}\nnew.max_mesages = 1"), "line 4: managers.m.queues.new.max_mesages"),
        (format!("heartbeat = '1s'\n{good}"), "heartbeat: only a restart"),
        (format!("{HTTP}{good}"), "listen: only a restart"),
        (format!("users.admin.role = 'admin'\npassword_file = 'none'\n{good}"), "cannot read the file"),
    ] {
        site.configure(&bad);
        assert!(site.reload().await.unwrap_err().contains(cause), "{cause}: {}", site.log());
        let alarms = client.status().await.unwrap().managers.remove(0).alarms;
        assert!(
            alarms.iter().any(|alarm| alarm.kind == "reload" && alarm.text.contains(cause)),
            "{alarms:?}"
        );
        assert_eq!(publisher.publish("x").await.unwrap_err().code(), Some(ErrorCode::QueueFull));
    }

    site.configure(&good);
    let connected = client.connected_for().unwrap();
    site.reload().await.unwrap();
    publisher.publish("x").await.unwrap();
    client.topics().unwrap().publish_to("t", "x").await.unwrap();
    assert_eq!(
        client.publisher("old").unwrap().publish("x").await.unwrap_err().code(),
        Some(ErrorCode::NoSuchQueue)
    );
    let status = client.status().await.unwrap();
    assert_eq!(["q", "new", "old"].map(|name| status.queue(name).unwrap().books.depth), [3, 1, 2]);
    assert!(
        status.reloads == 1
            && status.managers[0].alarms.is_empty()
            && client.connected_for().unwrap() > connected
    );
    assert!(site.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
}

#[tokio::test]
async fn systemd_hears_that_it_is_ready_only_once_it_serves_its_data() {
    let mut site = Site::start(HTTP).await;
    fill(&site.client().await, "q", 0..5000, small).await;
    site.kill().await;
    let systemd = UnixDatagram::bind(site.path("notify")).unwrap();
    site.set_env("NOTIFY_SOCKET", &site.path("notify").display().to_string());
    let hear = async || {
        let mut news = [0; 256];
        let length = soon(systemd.recv(&mut news)).await.unwrap();
        String::from_utf8_lossy(&news[..length]).into_owned()
    };
    let child = site.spawn();
    assert_eq!(hear().await, "STATUS=recovering\n");
    assert!(hear().await.starts_with("READY=1"));
    assert!(site.log().contains(r#""messages":5000"#), "{}", site.log());
    site.adopt(child).await;
    let http: Http = site.http();
    assert_eq!(
        (http.send("GET /readyz", "").await.status, http.send("GET /healthz", "").await.status),
        (200, 200)
    );
    site.reload().await.unwrap();
    assert!(hear().await.starts_with("RELOADING=1\nMONOTONIC_USEC=") && hear().await.starts_with("READY=1"));
    site.stop().await;
    assert!(hear().await.starts_with("STOPPING=1"));
}

#[tokio::test]
async fn a_log_in_json_names_the_manager() {
    let log = Site::start("managers.north = {}").await.log();
    let entry: Value =
        serde_json::from_str(log.lines().find(|line| line.contains("opened")).unwrap()).unwrap();
    assert_eq!(entry["span"]["manager"], "north");
}
