//! The clients of a soak. None keeps its connection for more than a few seconds, and any failure is a panic.

use std::time::Duration;

use mq_client::admin::{BrowseQuery, Order};
use mq_client::{Client, Delivery, Message, Priority, Spool, Subscription};
use mq_mqtt::{Ack, ClientPacket, Connect, Publish, Qos, Reason, Version, Will};
use mq_protocol::status::{ArrivalsQuery, SessionsQuery};
use mq_tests::{Device, announce, hello, numbered, orders, packet, password_of, soon, vehicle};
use tokio::time::{Instant, sleep, timeout_at};

use super::world::World;
use crate::PAYLOAD_BYTES;

/// So many vehicles are about at a time. Each turn, the oldest goes for good and a new one comes.
const FLEET: u64 = 200;

pub(super) async fn run(world: &World) {
    let plain = |number| numbered(number, PAYLOAD_BYTES);
    let job = |n: u64| {
        plain(n).with_priority(Priority::new((n % 10) as u8).expect("a level")).with_transient(n < 10)
    };
    let reading =
        |n: u64| numbered(n, 64).with_attribute("speed", (n * 37 % 200) as u32).with_transient(n < 250);
    tokio::join!(
        world.repeat(100, async |_| lane(world).await),
        world.repeat(5000, async |turn| world.put("forgotten", turn, 1, |_| plain(turn)).await),
        world.repeat(200, async |turn| world.put("jobs", turn, 50, job).await),
        world.repeat(500, async |turn| world.put("stale", turn, 100, plain).await),
        world.repeat(200, async |turn| world.put("speeds", turn, 500, reading).await),
        world.repeat(500, async |turn| world.put("samples", turn, 500, reading).await),
        world.repeat(500, async |turn| world.put("payments", turn, 100, plain).await),
        world.repeat(1000, async |turn| spooling_lane(world, turn).await),
        // The centre's consumer has an outage of about 6 s in every 30.
        world.repeat(2000, async |turn| if turn % 15 < 12 {
            work(world, "tolls", 0, acknowledge).await
        }),
        world.repeat(2000, async |_| work(world, "jobs", 0, judge).await),
        world.repeat(2000, async |_| work(world, "dead-letter", 0, acknowledge).await),
        world.repeat(2000, async |_| work(world, "speeds", 1, acknowledge).await),
        world.repeat(2000, async |_| work(world, "samples", 2, acknowledge).await),
        world.repeat(2000, async |_| work(world, "uplinked", 0, acknowledge).await),
        world.repeat(2000, async |_| work(world, "payments", 0, acknowledge).await),
        world.repeat(50, async |turn| fleet(world, turn).await),
        world.repeat(100, async |turn| device(world, turn).await),
        world.repeat(500, async |_| request(world).await),
        world.repeat(250, async |turn| browser(world, turn).await),
        world.repeat(10_000, async |turn| operator(world, turn).await),
        world.repeat(15_000, async |_| outage(world).await),
    );
}

/// Takes what is left in the queues that may drop nothing. The forgotten messages must still be whole and in order.
pub(super) async fn finish(world: &World) {
    let (client, receipts) = (world.client().await, world.receipts());
    let forgotten = mq_tests::drain(&client, "forgotten", receipts["forgotten"]).await;
    assert!(forgotten.into_iter().eq(0..receipts["forgotten"]));
    for queue in ["tolls", "uplinked", "payments"] {
        let emptying = async {
            while world.centre.queue_when(queue, |_| true).await.books.acked < receipts[queue] {
                work(world, queue, 0, acknowledge).await;
            }
        };
        soon(emptying).await;
    }
}

/// Signs in with a certificate, and publishes passages.
async fn lane(world: &World) {
    world.count_connection();
    let connecting =
        Client::builder().tls(world.certificate.clone()).connect(world.centre.listener("native_tls"));
    let client = soon(connecting).await.expect("a connection");
    let passage =
        |n| numbered(n, PAYLOAD_BYTES).with_topic("toll/lane-1/passage").with_attribute("class", n as u32);
    announce(&client, (0..300).map(passage)).await;
    world.count_receipts("tolls", 300);
}

/// Opens its spool, which the station drains and forwards to the centre.
async fn spooling_lane(world: &World, turn: u64) {
    world.count_connection();
    let opening = Spool::builder(world.station.path("spool")).open("lanes", world.station.address());
    let spool = soon(opening).await.expect("the spool opens");
    for number in 0..200 {
        drop(spool.send(numbered(turn + number, PAYLOAD_BYTES)).await.expect("room in the spool"));
    }
    soon(spool.drained()).await.expect("the station takes them");
    soon(spool.close()).await.expect("the spool closes");
    world.count_receipts("uplinked", 200);
}

async fn outage(world: &World) {
    world.relay.sever();
    sleep(Duration::from_secs(4)).await;
    world.relay.cut(world.centre.address());
}

/// Consumes for just under two seconds, with so many milliseconds of work for each message.
async fn work(world: &World, queue: &str, millis: u64, verdict: fn(Delivery)) {
    let (client, end) = (world.client().await, Instant::now() + Duration::from_millis(1900));
    let mut consumer = soon(client.consumer(queue)).await.expect("a consumer");
    while let Ok(delivery) = timeout_at(end, consumer.recv()).await {
        if millis > 0 {
            sleep(Duration::from_millis(millis)).await;
        }
        verdict(delivery.expect("no failure").expect("a delivery"));
        if end <= Instant::now() {
            break;
        }
    }
    soon(consumer.close()).await.expect("durable verdicts");
}

fn acknowledge(delivery: Delivery) {
    delivery.ack();
}

fn judge(delivery: Delivery) {
    match mq_tests::number_of(delivery.payload()) {
        0 => delivery.reject("it is malformed"),
        1 => delivery.retry(),
        2 if delivery.attempt() == 1 => delivery.retry_after(Duration::from_millis(300)),
        _ => delivery.ack(),
    }
}

/// A new vehicle subscribes, one that has slept is sent its orders, and an older one wakes and reads.
async fn fleet(world: &World, turn: u64) {
    let client = world.client().await;
    let heavy = Subscription::from("toll/+/passage").with_selector(format!("class = {}", 299 + turn % 50));
    let joining = client.session(&vehicle(turn + FLEET)).subscribe(orders(turn + FLEET)).subscribe(heavy);
    soon(soon(joining.limit(0)).await.expect("a session").close()).await.expect("it closes");
    announce(&client, (0..3).map(|n| numbered(n, 128).with_topic(orders(turn + FLEET / 2)))).await;
    if turn >= FLEET {
        let mut session = soon(client.session(&vehicle(turn)).limit(2)).await.expect("a session");
        mq_tests::take(session.as_mut(), 2).await;
        soon(session.close()).await.expect("it closes");
    }
    if turn >= FLEET && turn.is_multiple_of(4) {
        soon(client.end_session(&vehicle(turn))).await.expect("it ends");
    }
}

/// An MQTT client, over TCP or a WebSocket, with a will, a group and a retained state. Half of them just vanish.
async fn device(world: &World, turn: u64) {
    world.count_connection();
    let (listener, version) =
        [("mqtt", Version::V5), ("websocket", Version::V5), ("mqtt", Version::V311)][turn as usize % 3];
    let (id, state) = (format!("bus-{turn}"), format!("bus/{}/state", turn % 100));
    let connect = Connect {
        version,
        clean_start: turn % 5 < 2,
        session_expiry: Some(30),
        username: Some("admin".into()),
        password: Some(password_of("admin").into()),
        will: Some(Will { topic: "bus/gone".into(), payload: id.clone().into(), ..Will::default() }),
        ..hello(&id)
    };
    let device = Device::dial(&world.centre, listener, None, &[], version).await.expect("a connection");
    let mut device = device.greet(connect).await.expect("a CONNACK");
    let retained = Publish { retain: true, ..packet(&state, Qos::ExactlyOnce, id) };
    assert!(!device.publish(retained).await.is_error());
    device.send(ClientPacket::PubRel(Ack::new(1))).await;
    device.next().await.expect("a PUBCOMP");
    assert_eq!(device.subscribe(&state, Qos::AtLeastOnce).await, Reason::GRANTED_QOS_1);
    assert_eq!(device.take().await.topic, state);
    if turn.is_multiple_of(2) {
        device.subscribe("$share/depot/bus/gone", Qos::AtMostOnce).await;
        device.leave().await;
    }
}

/// Asks through a temporary queue, while a temporary session listens to the passages.
async fn request(world: &World) {
    let (asker, server) = (world.client().await, world.client().await);
    let _listening = soon(asker.subscribe("toll/#")).await.expect("a session");
    let mut requests = soon(server.consumer("tariffs").limit(1)).await.expect("a consumer");
    let serve = async {
        let request = soon(requests.recv()).await.expect("no failure").expect("a request");
        soon(server.reply(request.message(), "4.50")).await.expect("the asker is there");
        request.ack();
    };
    let tariffs = soon(asker.requester("tariffs")).await.expect("a requester");
    let (reply, ()) = tokio::join!(tariffs.request(Message::new("class 2"), Duration::from_secs(60)), serve);
    assert_eq!(reply.expect("a reply").payload, "4.50");
    soon(requests.close()).await.expect("it closes");
    world.count_receipts("tariffs", 1);
}

/// Publishes and fetches over HTTP, lets some leases run out, and reads the metrics.
async fn browser(world: &World, turn: u64) {
    let http = world.centre.http().as_user("admin");
    http.api("POST /queues/hooks/messages", "ping").await;
    world.count_receipts("hooks", 1);
    let fetched = http.api("POST /queues/hooks/fetch?count=10&lease=1s&wait=10ms", "").await;
    if let Some(lease) = fetched["lease_id"].as_str().filter(|_| !turn.is_multiple_of(8)) {
        http.send(&format!("POST /api/v1/leases/{lease}/ack"), "").await;
    }
    assert_eq!(
        http.send(["GET /metrics", "GET /api/v1/status", "GET /"][turn as usize % 3], "").await.status,
        200
    );
}

/// Takes a queue of a new name through its life, looks around, and now and then reloads and takes a backup.
async fn operator(world: &World, turn: u64) {
    let (client, [one, other]) =
        (world.client().await, ["one", "other"].map(|name| format!("{name}-{turn}")));
    let order = async |order| _ = soon(client.order(&order)).await.expect("the order is carried out");
    for queue in [&one, &other] {
        order(Order::create(queue.clone(), Default::default())).await;
    }
    mq_tests::fill(&client, &one, 0..2000, |number| numbered(number, PAYLOAD_BYTES)).await;
    order(Order::pause(one.clone())).await;
    order(Order::move_to(one.clone(), other.clone(), Some(1000))).await;
    order(Order::purge(one.clone())).await;
    order(Order::delete(one)).await;
    order(Order::delete(other)).await;
    soon(client.browse(&BrowseQuery::new("forgotten"))).await.expect("a page");
    soon(client.sessions(&SessionsQuery::default())).await.expect("a page");
    soon(client.arrivals(&ArrivalsQuery::new("tolls", None))).await.expect("a mark");
    if turn.is_multiple_of(3) {
        world.centre.reload().await.expect("the configuration is as it was");
        let mut backup = soon(client.backup()).await.expect("a backup");
        while soon(backup.next_piece()).await.expect("a piece").is_some() {}
    }
}
