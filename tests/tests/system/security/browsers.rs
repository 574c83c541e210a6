//! Pages of other sites, in a browser that can reach the broker.

use mq_mqtt::Version;
use mq_tests::{Device, MQTT, Site};

#[tokio::test]
async fn http_and_websockets_check_host_and_origin() {
    let http = "listen.http = '127.0.0.1:0'\nhttp = { hosts = ['broker.example'], origins = ['https://fleet.example'] }";
    let site = Site::start(&format!("{MQTT}{http}")).await;
    let table: [(&[(&str, &str)], bool); 10] = [
        (&[], true),
        (&[("host", "localhost:1")], true),
        (&[("host", "[::1]:1")], true),
        (&[("host", "Broker.Example"), ("origin", "https://broker.example")], true),
        (&[("origin", "https://fleet.example")], true),
        (&[("host", "other.example"), ("origin", "http://other.example")], false),
        (&[("host", "broker.example.other.example")], false),
        (&[("origin", "https://other.example")], false),
        (&[("origin", "http://127.0.0.1:1")], false),
        (&[("origin", "null")], false),
    ];
    for (headers, is_welcome) in table {
        let http = headers.iter().fold(site.http(), |http, (name, value)| http.with(name, value));
        for request in ["POST /api/v1/queues/q/messages", "GET /metrics", "GET /"] {
            assert_eq!(
                http.send(request, "").await.status,
                if is_welcome { 200 } else { 403 },
                "{request} {headers:?}"
            );
        }
        assert_eq!(http.send("GET /healthz", "").await.status, 200);
        assert_eq!(
            Device::dial(&site, "websocket", None, headers, Version::V5).await.is_ok(),
            is_welcome,
            "{headers:?}"
        );
    }
    assert_eq!(site.queue("q").await.books.accepted, 5);
    let preflight =
        site.http().with("origin", "https://fleet.example").send("OPTIONS /api/v1/status", "").await;
    assert_eq!(
        (preflight.status, &*preflight.headers["access-control-allow-origin"]),
        (204, "https://fleet.example")
    );
}
