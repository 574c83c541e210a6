//! TLS, and certificates in place of passwords.

use mq_client::{Client, Tls};
use mq_mqtt::{Reason, Version};
use mq_tests::{Authority, Device, Http, Site, drain, fill, hello, numbered, password_of, program, soon};
use tokio::process::Command;

use super::USERS;
use crate::assert_numbers;

const LISTENERS: [&str; 4] = ["native_tls", "mqtt_tls", "websocket_tls", "http_tls"];

fn config(tls: &str) -> String {
    let listeners: String = LISTENERS.iter().map(|key| format!("listen.{key} = '127.0.0.1:0'\n")).collect();
    format!(
        "{listeners}{USERS}[tls]\ncertificate = 'broker.pem'\nkey = 'broker.key'\nclient_ca = 'ca.pem'\n{tls}"
    )
}

async fn secured(tls: &str) -> (Site, Authority) {
    let mut site = Site::new(&config(tls));
    let authority = Authority::new(&site, "ca");
    authority.issue("broker");
    site.add_users(&["admin"]).await;
    site.restart().await;
    (site, authority)
}

/// The listeners that let this client in without a password.
async fn open_to(site: &Site, tls: &Tls) -> Vec<&'static str> {
    let mut open = Vec::new();
    for key in LISTENERS {
        let is_in = match key {
            "native_tls" => Client::builder().tls(tls.clone()).connect(site.listener(key)).await.is_ok(),
            "http_tls" => {
                let reply = Http::new(site.listener(key))
                    .with_tls(tls.clone())
                    .try_send("GET /api/v1/whoami", b"")
                    .await;
                reply.is_ok_and(|reply| reply.json()["user"] == "bus-1")
            }
            _ => match Device::dial(site, key, Some(tls), &[], Version::V5).await {
                Ok(device) => device
                    .greet(hello("bus"))
                    .await
                    .is_some_and(|device| device.welcome.reason == Reason::SUCCESS),
                Err(_) => false,
            },
        };
        open.extend(is_in.then_some(key));
    }
    open
}

#[tokio::test]
async fn a_certificate_of_the_right_authority_signs_in_on_every_listener() {
    let (site, authority) = secured("").await;
    let other = Authority::new(&site, "other");
    assert_eq!(open_to(&site, &authority.trusted_as("bus-1", &authority)).await, LISTENERS);
    let strangers = [
        authority.trusted(),
        authority.trusted_as("bus-1", &other),
        authority.trusted_as("lorry-1", &authority),
        authority.trusted_as("admin", &authority),
        other.trusted_as("bus-1", &authority),
    ];
    for tls in strangers {
        assert_eq!(open_to(&site, &tls).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_password_is_enough_unless_certificates_are_required() {
    let (site, authority) = secured("").await;
    let connect = async || site.builder().tls(authority.trusted()).connect(site.listener("native_tls")).await;
    let client = connect().await.unwrap();
    fill(&client, "q", 0..300, |number| numbered(number, 20_000)).await;
    assert_numbers(&drain(&client, "q", 300).await, 0..300);
    let plain = site.builder().connect(site.listener("native_tls")).await.unwrap_err();
    assert!(plain.to_string().contains("TLS"), "{plain}");

    site.configure(&config("require_client_certificate = true"));
    site.reload().await.unwrap();
    assert!(connect().await.is_err());
    site.status_when(|status| status.connections == 1).await;
}

#[tokio::test]
async fn a_reload_takes_up_new_certificates_and_cuts_off_those_of_a_dropped_authority() {
    let (site, old) = secured("").await;
    let former = old.trusted_as("bus-1", &old);
    let device = Device::dial(&site, "mqtt_tls", Some(&former), &[], Version::V5).await.unwrap();
    let device = device.greet(hello("old")).await.unwrap();

    std::fs::write(site.path("broker.key"), "half a key").unwrap();
    assert!(site.reload().await.unwrap_err().contains("broker.key: it holds no whole key"));
    assert_eq!(open_to(&site, &former).await, LISTENERS);

    let new = Authority::new(&site, "ca");
    new.issue("broker");
    site.reload().await.unwrap();
    assert_eq!(device.dismissal().await, Some(Reason::NOT_AUTHORIZED));
    assert_eq!(open_to(&site, &former).await, [""; 0]);
    assert_eq!(open_to(&site, &new.trusted_as("bus-1", &new)).await, LISTENERS);
}

#[tokio::test]
async fn a_channel_and_mq_use_mutual_tls() {
    let (centre, authority) = secured("require_client_certificate = true").await;
    let (server, ca, [certificate, key]) =
        (centre.listener("native_tls"), centre.path("ca.pem"), authority.issue("bus-1"));
    let station = Site::start(&format!(
        "peers.'{server}' = {{ ca = {ca:?}, certificate = {certificate:?}, key = {key:?} }}
         managers.station.channels.up = {{ from = 'up', to = 'mq://{server}/in.bus-1' }}"
    ))
    .await;
    fill(&station.client().await, "up", 0..300, |number| numbered(number, 20_000)).await;
    assert_numbers(&drain(&centre.client().await, "in.bus-1", 300).await, 0..300);

    let mut mq = Command::new(program("mq"));
    mq.args(["queue", "list", "--user", "admin", "--server", &server.to_string()])
        .env("MQ_PASSWORD", password_of("admin"));
    let output = soon(mq.env("MQ_CA", ca).env("MQ_CERTIFICATE", certificate).env("MQ_KEY", key).output())
        .await
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("in.bus-1"), "{output:?}");
}
