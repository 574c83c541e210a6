//! Every operation on every protocol: as nobody, as the wrong user, and as the right one.

use std::collections::BTreeSet;

use mq_client::admin::{BrowseQuery, EstimateQuery, Order};
use mq_client::status::{ArrivalsQuery, OriginsQuery, SessionsQuery};
use mq_client::{Client, Error, ErrorCode, Message};
use mq_mqtt::{ClientPacket, Connect, Qos, Reason, ServerPacket, Version, Will};
use mq_tests::{Device, Site, fill, packet, password_of, soon};
use serde_json::json;

use super::{guarded, hello_as, sign_in};
use crate::{next, register, small};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Done,
    Unauthenticated,
    Forbidden,
}

/// The wrong user and the right one.
type Pair = [&'static str; 2];
const OWNER: Pair = ["bus-2", "bus-1"];
const WATCHER: Pair = ["bus-1", "watcher"];
const ADMIN: Pair = ["watcher", "admin"];
const NOT_A_WATCHER: Pair = ["watcher", "bus-1"];

/// Has the queues that the tables use, and a session of `bus-1`'s.
async fn prepared() -> Site {
    let site = guarded("").await;
    let admin = site.client().await;
    for queue in ["out.bus-1", "spare"] {
        fill(&admin, queue, 0..5, small).await;
    }
    register(sign_in(&site, Some("bus-1")).await.unwrap().session("theirs").subscribe("orders/bus-1/#"))
        .await;
    site
}

/// Tries something as each of the three. A refusal must leave everything as it was.
async fn try_as_each(
    site: &Site,
    what: &str,
    [wrong, right]: Pair,
    attempt: impl AsyncFn(Option<&str>) -> Outcome,
) {
    let state = async || {
        let status = site.status_when(|status| status.queues.iter().all(|queue| queue.consumers == 0)).await;
        let queues = status
            .queues
            .into_iter()
            .map(|queue| (queue.name, queue.books, queue.paused, queue.limit_messages));
        let (topics, sessions) = (status.managers[0].topics.published, status.managers[0].sessions.books);
        (queues.collect::<Vec<_>>(), topics, sessions.purged)
    };
    site.handed_over().await;
    let before = state().await;
    assert_eq!(attempt(None).await, Outcome::Unauthenticated, "{what} as nobody");
    assert_eq!(attempt(Some(wrong)).await, Outcome::Forbidden, "{what} as {wrong}");
    assert_eq!(state().await, before, "{what} had an effect although it was refused");
    assert_eq!(attempt(Some(right)).await, Outcome::Done, "{what} as {right}");
}

async fn native(client: Client, operation: &str) -> Result<(), Error> {
    match operation {
        "put" => drop(client.publisher("in.bus-1")?.publish("x").await?),
        "get" => client.consumer("out.bus-1").limit(0).await?.close().await?,
        "browse" => drop(client.browse(&BrowseQuery::new("out.bus-1")).await?),
        "publish" => drop(client.topics()?.publish_to("fleet/bus-1/gps", "x").await?),
        "publish to a queue" => drop(client.topics()?.publish_to("$queue/in.bus-1", "x").await?),
        "subscribe" => client.subscribe("orders/bus-1/+").await?.close().await?,
        "resume a session" => client.session("theirs").limit(0).await?.close().await?,
        "end a session" => client.end_session("theirs").await?,
        "make a reply queue" => client.consumer("~replies").await?.close().await?,
        "status" => drop(client.status().await?),
        "queue" => drop(client.queue("spare").await?),
        "sessions" => drop(client.sessions(&SessionsQuery::default()).await?),
        "origins" => drop(client.origins(&OriginsQuery::default()).await?),
        "arrivals" => drop(client.arrivals(&ArrivalsQuery::new("spare", None)).await?),
        "estimate" => {
            let query: EstimateQuery =
                serde_json::from_value(json!({ "rate": 1, "service_time": "1ms", "message_size": "1B" }))
                    .unwrap();
            client.estimate(&query).await?;
        }
        "backup" => drop(client.backup().await?),
        order => drop(client.order(&serde_json::from_str::<Order>(order).unwrap()).await?),
    }
    Ok(())
}

#[tokio::test]
async fn the_native_protocol() {
    let table = [
        ("put", OWNER),
        ("get", OWNER),
        ("browse", OWNER),
        ("browse", NOT_A_WATCHER),
        ("publish", OWNER),
        ("publish to a queue", OWNER),
        ("subscribe", OWNER),
        ("resume a session", OWNER),
        ("resume a session", ["admin", "bus-1"]),
        ("end a session", OWNER),
        ("make a reply queue", NOT_A_WATCHER),
        ("status", WATCHER),
        ("queue", WATCHER),
        ("sessions", WATCHER),
        ("origins", WATCHER),
        ("arrivals", WATCHER),
        ("estimate", WATCHER),
        ("backup", ADMIN),
        (r#"{"order": "create", "queue": "new"}"#, ADMIN),
        (r#"{"order": "change", "queue": "new", "settings": {"max_messages": 9}}"#, ADMIN),
        (r#"{"order": "pause", "queue": "spare"}"#, ADMIN),
        (r#"{"order": "resume", "queue": "spare"}"#, ADMIN),
        (r#"{"order": "move", "queue": "spare", "to": "new", "count": 1}"#, ADMIN),
        (r#"{"order": "replay"}"#, ADMIN),
        (r#"{"order": "purge", "queue": "out.bus-1"}"#, ["bus-1", "admin"]),
        (r#"{"order": "delete", "queue": "new"}"#, ADMIN),
    ];
    let site = prepared().await;
    for (operation, pair) in table {
        let attempt = async |user: Option<&str>| match soon(async {
            native(sign_in(&site, user).await?, operation).await
        })
        .await
        {
            Ok(()) => Outcome::Done,
            Err(error) if error.code() == Some(ErrorCode::Unauthenticated) => Outcome::Unauthenticated,
            Err(error) if error.code() == Some(ErrorCode::Forbidden) => Outcome::Forbidden,
            Err(error) => panic!("{operation} as {user:?}: {error}"),
        };
        try_as_each(&site, operation, pair, attempt).await;
    }
}

#[tokio::test]
async fn http() {
    let table = [
        ("GET /metrics", WATCHER),
        ("GET /api/v1/status", WATCHER),
        ("GET /api/v1/queues", WATCHER),
        ("GET /api/v1/queues/spare", WATCHER),
        ("GET /api/v1/sessions", WATCHER),
        ("GET /api/v1/channels", WATCHER),
        ("GET /api/v1/origins", WATCHER),
        ("GET /api/v1/pools", WATCHER),
        ("GET /api/v1/alarms", WATCHER),
        ("GET /api/v1/estimate?rate=1&service_time=1ms&message_size=1B", WATCHER),
        ("GET /api/v1/queues/out.bus-1/messages", OWNER),
        ("GET /api/v1/queues/out.bus-1/messages", NOT_A_WATCHER),
        ("POST /api/v1/queues/in.bus-1/messages", OWNER),
        ("POST /api/v1/queues/out.bus-1/fetch?ack=true", OWNER),
        ("POST /api/v1/topics?topic=fleet/bus-1/gps", OWNER),
        ("DELETE /api/v1/sessions/theirs", OWNER),
        ("PUT /api/v1/queues/new", ADMIN),
        ("PATCH /api/v1/queues/new", ADMIN),
        ("POST /api/v1/queues/spare/pause", ADMIN),
        ("POST /api/v1/queues/spare/resume", ADMIN),
        ("POST /api/v1/queues/spare/move?to=new&count=1", ADMIN),
        ("POST /api/v1/queues/spare/purge", ADMIN),
        ("POST /api/v1/dead-letters/replay", ADMIN),
        ("DELETE /api/v1/queues/new", ADMIN),
        ("POST /api/v1/backup", ADMIN),
    ];
    let site = prepared().await;
    let status = async |request: &str, user: Option<&str>| {
        user.into_iter().fold(site.http(), |http, user| http.as_user(user)).send(request, "{}").await.status
    };
    for (request, pair) in table {
        let attempt = async |user: Option<&str>| match status(request, user).await {
            200..300 => Outcome::Done,
            401 => Outcome::Unauthenticated,
            403 => Outcome::Forbidden,
            other => panic!("{request} as {user:?}: {other}"),
        };
        try_as_each(&site, request, pair, attempt).await;
    }
    // Another's lease looks like none.
    let fetched = site.http().as_user("bus-1").api("POST /queues/out.bus-1/fetch?wait=1m", "").await;
    let settle = format!("POST /api/v1/leases/{}/ack", fetched["lease_id"].as_str().unwrap());
    for (user, expected) in [(None, 401), (Some("bus-2"), 409), (Some("admin"), 409), (Some("bus-1"), 204)] {
        assert_eq!(status(&settle, user).await, expected, "{user:?}");
    }
    let whoami = "GET /api/v1/whoami";
    assert_eq!((status(whoami, None).await, status(whoami, Some("bus-1")).await), (401, 200));

    let tried: Vec<_> = table.iter().map(|(request, _)| *request).chain([&*settle, whoami]).collect();
    let document = site.http().send("GET /openapi.json", "").await.json();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let pattern = format!("{} {path}", method.to_uppercase());
            let fits = |request: &&str| {
                let (own, parts) = (request.split('?').next().unwrap().split('/'), pattern.split('/'));
                own.clone().count() == parts.clone().count()
                    && own.zip(parts).all(|(own, part)| own == part || part.starts_with('{'))
            };
            assert!(tried.iter().any(fits), "the table lacks {pattern}");
        }
    }
}

async fn mqtt(site: &Site, listener: &str, version: Version, user: Option<&str>, operation: &str) -> Outcome {
    let (verb, subject) = operation.split_once(' ').unwrap();
    let mut connect = Connect { version, session_expiry: None, clean_start: true, ..hello_as(user, "") };
    match verb {
        "resume" => connect = Connect { version, ..hello_as(user, subject) },
        "will" => connect.will = Some(Will { topic: subject.into(), ..Will::default() }),
        _ => {}
    }
    let mut device =
        Device::dial(site, listener, None, &[], version).await.unwrap().greet(connect).await.unwrap();
    let reason = match (device.welcome.reason, verb) {
        (Reason::NOT_AUTHORIZED, _) if user.is_none() => return Outcome::Unauthenticated,
        (Reason::SUCCESS, "subscribe") => device.subscribe(subject, Qos::AtMostOnce).await,
        (Reason::SUCCESS, "publish") => {
            device.send(ClientPacket::Publish(packet(subject, Qos::AtLeastOnce, "x"))).await;
            match device.next().await {
                Some(ServerPacket::PubAck(ack)) => ack.reason,
                // Version 3.1.1 can refuse only by hanging up.
                None if version == Version::V311 => Reason::NOT_AUTHORIZED,
                other => panic!("{other:?}"),
            }
        }
        (reason, _) => reason,
    };
    device.leave().await;
    match reason {
        Reason::SUCCESS | Reason::NO_MATCHING_SUBSCRIBERS => Outcome::Done,
        Reason::NOT_AUTHORIZED => Outcome::Forbidden,
        Reason::UNSPECIFIED_ERROR if version == Version::V311 && verb == "subscribe" => Outcome::Forbidden,
        other => panic!("{operation} as {user:?}: {other}"),
    }
}

#[tokio::test]
async fn mqtt_of_both_versions_over_tcp_and_websocket() {
    let table = [
        ("connect only", NOT_A_WATCHER),
        ("publish fleet/bus-1/gps", OWNER),
        ("publish $queue/in.bus-1", OWNER),
        ("will fleet/bus-1/gone", OWNER),
        ("subscribe orders/bus-1/#", OWNER),
        ("subscribe orders/+/all", ["bus-1", "admin"]),
        ("subscribe $share/bus-1-drivers/orders/bus-1/+", OWNER),
        ("subscribe $share/bus-1-drivers/orders/bus-2/+", ["bus-2", "admin"]),
        ("subscribe $queue/out.bus-1", OWNER),
        ("resume dashboard", OWNER),
    ];
    let site = prepared().await;
    site.client().await.order(&Order::purge("out.bus-1")).await.unwrap();
    for listener in ["mqtt", "websocket"] {
        for version in [Version::V5, Version::V311] {
            Device::connect(&site, hello_as(Some("bus-1"), "dashboard")).await.leave().await;
            for (operation, pair) in table {
                let attempt =
                    async |user: Option<&str>| mqtt(&site, listener, version, user, operation).await;
                try_as_each(&site, &format!("{operation} by {listener} {version:?}"), pair, attempt).await;
            }
        }
    }
}

#[tokio::test]
async fn channels_in_both_directions() {
    let centre = prepared().await;
    let server = centre.address();
    for (user, code) in [(None, "unauthenticated"), (Some("bus-2"), "forbidden"), (Some("bus-1"), "")] {
        let peer =
            user.map(|user| format!("peers.'{server}' = {{ user = '{user}', password_env = 'WORD' }}"));
        let mut station = Site::new(&format!(
            "{}
             [managers.station.channels]
             up = {{ from = 'up', to = 'mq://{server}/in.bus-1' }}
             down = {{ from = 'mq://{server}/out.bus-1', to = 'down' }}",
            peer.unwrap_or_default()
        ));
        station.set_env("WORD", &password_of(user.unwrap_or_default()));
        station.restart().await;
        fill(&station.client().await, "up", 0..3, small).await;
        if code.is_empty() {
            station.queue_when("down", |queue| queue.books.depth == 5).await;
            centre.queue_when("in.bus-1", |queue| queue.books.depth == 3).await;
            continue;
        }
        let is_refused = |channel: &mq_client::status::ChannelStatus| {
            channel.reason.as_ref().is_some_and(|why| why.contains(code))
        };
        let status = station
            .status_when(|status| {
                status.managers[0].channels.iter().filter(|own| is_refused(own)).count() == 2
            })
            .await;
        let kept: u64 = status.queues.iter().map(|queue| queue.books.depth).sum();
        assert_eq!((kept, centre.queue("out.bus-1").await.books.depth), (3, 5));
    }
    let origins = centre.client().await.origins(&OriginsQuery::default()).await.unwrap().origins;
    assert_eq!(
        origins.into_iter().map(|own| own.key.origin).collect::<BTreeSet<_>>(),
        ["bus-1:up@station".to_owned()].into()
    );
}

#[tokio::test]
async fn nobody_can_send_another_user_s_client_away() {
    let site = guarded("").await;
    let mut first = Device::connect(&site, hello_as(Some("bus-1"), "bus")).await;
    assert_eq!(
        Device::connect(&site, hello_as(Some("bus-2"), "bus")).await.welcome.reason,
        Reason::NOT_AUTHORIZED
    );
    assert_eq!(first.subscribe("orders/bus-1/x", Qos::AtLeastOnce).await, Reason::GRANTED_QOS_1);
    // Nor does its session keep out another's client that wants none.
    let clean = Connect { clean_start: true, session_expiry: None, ..hello_as(Some("bus-2"), "bus") };
    assert_eq!(Device::connect(&site, clean).await.welcome.reason, Reason::SUCCESS);
    assert_eq!(first.subscribe("orders/bus-1/y", Qos::AtLeastOnce).await, Reason::GRANTED_QOS_1);
    assert_eq!(site.session("mqtt:bus").await.owner.as_deref(), Some("bus-1"));
}

#[tokio::test]
async fn reply_queues_subscriptions_and_names_of_sessions_are_each_user_s_own() {
    let site = guarded("[users.'van@*']\npublish = ['vans']\nsessions = ['mqtt:%u']").await;
    let (one, other) =
        (sign_in(&site, Some("bus-1")).await.unwrap(), sign_in(&site, Some("bus-2")).await.unwrap());
    let _replies = one.consumer("~replies").await.unwrap();
    assert_eq!(other.consumer("~replies").await.unwrap_err().code(), Some(ErrorCode::Forbidden));
    let session = other.session("s").await.unwrap();
    assert_eq!(session.subscribe("orders/bus-1/+").await.unwrap_err().code(), Some(ErrorCode::Forbidden));

    site.add_users(&["van@depot"]).await;
    site.reload().await.unwrap();
    for (client_id, reason) in
        [("van@depot", Reason::SUCCESS), ("", Reason::SUCCESS), ("bus-1", Reason::NOT_AUTHORIZED)]
    {
        let connect =
            Connect { clean_start: true, session_expiry: None, ..hello_as(Some("van@depot"), client_id) };
        assert_eq!(Device::connect(&site, connect).await.welcome.reason, reason, "{client_id}");
    }
}

#[tokio::test]
async fn a_session_gets_nothing_that_its_owner_has_lost_the_right_to() {
    let site = guarded("").await;
    let (bus, admin) = (sign_in(&site, Some("bus-1")).await.unwrap(), site.client().await);
    register(bus.session("s").subscribe("orders/bus-1/#")).await;
    let config = std::fs::read_to_string(site.path("broker.toml")).unwrap();
    site.configure(&config.replace("orders/%u/#", "orders/%u/public"));
    site.reload().await.unwrap();
    for topic in ["orders/bus-1/private", "orders/bus-1/public"] {
        admin.topics().unwrap().publish(Message::new(topic).with_topic(topic)).await.unwrap();
    }
    let mut session = sign_in(&site, Some("bus-1")).await.unwrap().session("s").await.unwrap();
    assert_eq!(next(session.as_mut()).await.payload(), "orders/bus-1/public");
}
