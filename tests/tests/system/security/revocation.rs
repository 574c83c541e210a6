//! What a reload does to those who are in.

use mq_client::ErrorCode;
use mq_mqtt::{Connect, Qos, Reason, Version, Will};
use mq_protocol::frame::{BrokerFrame, Credentials, Hello};
use mq_tests::{Device, MQTT, Site, Wire, password_of};

use super::{USERS, guarded, hello_as, sign_in};

const OWN: &str = "[users.bus-1]\npublish = ['fleet/%u/#']\nget = ['out.%u']\n";

async fn wire(site: &Site, user: &str) -> Wire {
    let (mut wire, mut hello) = (Wire::silent(site.address()).await, Hello::new(600_000, "wire".to_owned()));
    hello.credentials = Some(Credentials::new(user, password_of(user)));
    wire.send(hello).await;
    assert!(matches!(wire.next().await, Some(BrokerFrame::Welcome(_))));
    wire
}

#[tokio::test]
async fn every_way_of_revoking_a_user_cuts_all_their_connections_and_no_others() {
    for way in ["bus-1", "*-1", "password removed", "password changed"] {
        let site = guarded(OWN).await;
        let mut native = wire(&site, "bus-1").await;
        let will = Some(Will { topic: "fleet/bus-1/gone".into(), qos: Qos::AtLeastOnce, ..Will::default() });
        let by_tcp = Device::connect(&site, Connect { will, ..hello_as(Some("bus-1"), "tcp") }).await;
        let by_websocket = Device::dial(&site, "websocket", None, &[], Version::V5).await.unwrap();
        let by_websocket = by_websocket.greet(hello_as(Some("bus-1"), "websocket")).await.unwrap();
        let http = site.http().as_user("bus-1");
        site.client().await.publisher("out.bus-1").unwrap().publish("leased").await.unwrap();
        assert!(http.api("POST /queues/out.bus-1/fetch?wait=1m&lease=1h", "").await["lease_id"].is_string());
        let waiting =
            tokio::spawn(async move { http.send("POST /api/v1/queues/out.bus-1/fetch?wait=1m", "").await });
        site.queue_when("out.bus-1", |queue| queue.consumers == 2).await;
        let mut bystander = Device::connect(&site, hello_as(Some("bus-2"), "bystander")).await;

        let own = if way == "bus-1" { "" } else { OWN };
        match way {
            "bus-1" | "*-1" => site.configure(&format!("{MQTT}{USERS}{own}[users.'{way}']\nrevoked = true")),
            "password removed" => assert_eq!(site.offline(&["passwd", "bus-1", "--remove"]).await.0, 0),
            _ => site.set_password("bus-1", "another").await,
        }
        site.reload().await.unwrap();

        assert!(
            matches!(native.next().await, Some(BrokerFrame::Goodbye(fault)) if fault.code == ErrorCode::Unauthenticated),
            "{way}"
        );
        assert!(native.next().await.is_none());
        for device in [by_tcp, by_websocket] {
            assert_eq!(device.dismissal().await, Some(Reason::NOT_AUTHORIZED), "{way}");
        }
        assert_eq!(waiting.await.unwrap().status, 401, "{way}");
        site.queue_when("out.bus-1", |queue| queue.consumers == 0).await;
        assert_eq!(
            sign_in(&site, Some("bus-1")).await.unwrap_err().code(),
            Some(ErrorCode::Unauthenticated),
            "{way}"
        );
        assert_eq!(bystander.subscribe("orders/bus-2/#", Qos::AtMostOnce).await, Reason::SUCCESS, "{way}");
        assert_eq!(
            site.status_when(|_| true).await.managers[0].topics.published,
            0,
            "its will was published"
        );
    }
}

#[tokio::test]
async fn a_broker_that_gets_its_first_users_sends_everybody_away() {
    let site = Site::start(&format!("{MQTT}listen.http = '127.0.0.1:0'")).await;
    let device = Device::passing(&site, Version::V5).await;
    site.configure(&format!("{MQTT}{USERS}"));
    assert!(site.reload().await.unwrap_err().contains("passwords: cannot read the file"));
    site.add_users(&["admin"]).await;
    site.reload().await.unwrap();
    assert_eq!(device.dismissal().await, Some(Reason::NOT_AUTHORIZED));
}
