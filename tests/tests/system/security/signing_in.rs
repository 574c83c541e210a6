//! Passwords, and brokers that would be open to all.

use std::os::unix::fs::PermissionsExt;

use mq_client::{Client, ErrorCode};
use mq_mqtt::{Connect, Reason};
use mq_tests::{Device, MQTT, Site, Storm, password_of};

use super::{USERS, guarded, hello_as, sign_in};

#[tokio::test]
async fn a_wrong_password_is_refused_everywhere_and_no_password_reaches_the_log() {
    let mut site = Site::new(&format!("{MQTT}{USERS}"));
    site.set_env("MQ_LOG", "trace");
    site.add_users(&["admin", "bus-1", "stranger"]).await;
    site.restart().await;
    // The last has typed the password in the wrong place.
    for (user, password) in [
        ("bus-1", "secret: wrong"),
        ("bus-9", "secret: none"),
        ("stranger", "secret: stranger"),
        ("secret-word", ""),
    ] {
        let refusal =
            Client::builder().credentials(user, password).connect(site.address()).await.unwrap_err();
        assert_eq!(refusal.code(), Some(ErrorCode::Unauthenticated));
        let connect = Connect { password: Some(password.into()), ..hello_as(Some(user), "c") };
        assert_eq!(Device::connect(&site, connect).await.welcome.reason, Reason::BAD_USER_NAME_OR_PASSWORD);
        let reply = site.http().with_password(user, password).send("GET /api/v1/whoami", "").await;
        assert!(reply.status == 401 && reply.headers["www-authenticate"].starts_with("Basic"));
    }
    assert_eq!(Device::connect(&site, hello_as(Some("bus-1"), "c")).await.welcome.reason, Reason::SUCCESS);
    assert_eq!(site.http().as_user("bus-1").api("GET /whoami", "").await["user"], "bus-1");
    assert_eq!(site.status_when(|_| true).await.sign_in_failures, 12);
    site.stop().await;
    let log = site.log();
    assert!(
        log.contains("refusing a sign-in") && !log.contains("secret") && !log.contains("argon2"),
        "{log}"
    );
}

#[tokio::test]
async fn passwd_keeps_hashes_in_a_file_that_only_its_owner_can_read() {
    let site = Site::new(USERS);
    site.add_users(&["admin", "bus-1", "admin"]).await;
    let (path, text) = (site.path("passwords"), std::fs::read_to_string(site.path("passwords")).unwrap());
    assert_eq!(
        text.lines().map(|line| line.split_once(":$argon2id$").unwrap().0).collect::<Vec<_>>(),
        ["bus-1", "admin"]
    );
    assert!(!text.contains(&password_of("admin")));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::write(&path, format!("{text}bus-2:plain words\n")).unwrap();
    let (code, error) = site.offline(&["check"]).await;
    assert!(code == 2 && error.contains("passwords: line 3") && !error.contains("plain words"), "{error}");
}

#[tokio::test]
async fn no_error_repeats_a_password_that_is_in_the_wrong_place() {
    let channel = "managers.m.channels.c = { from = 'q', to = 'mq://127.0.0.1:1/q' }";
    for config in [
        "users.admin = 'hunter2'".to_owned(),
        "users.admin.password = 'hunter2'".to_owned(),
        channel.replace("127.0.0.1", "joe:hunter2@127.0.0.1"),
        format!("peers.'127.0.0.1:1' = {{ user = 'joe', password_file = 'hunter2' }}\n{channel}"),
        format!("peers.'127.0.0.1:1' = {{ user = 'joe', password_env = 'hunter2' }}\n{channel}"),
    ] {
        let (code, error) = Site::new(&config).offline(&["check"]).await;
        assert!(code == 2 && !error.contains("hunter2"), "{error}");
    }
}

/// `check` makes the same decision as a start, and opens nothing.
#[tokio::test]
async fn a_listener_off_loopback_needs_users_or_leave_to_do_without() {
    for key in ["mqtt", "websocket", "http"] {
        let open = format!("listen.{key} = '0.0.0.0:0'\n");
        let site = Site::new(&open);
        for command in [&["check"][..], &[]] {
            let (code, error) = site.offline(command).await;
            assert!(
                code == 2 && error.contains(&format!("listen.{key}: 0.0.0.0:0 is open to other machines")),
                "{error}"
            );
        }
        site.configure(&format!("{open}allow_anonymous = true"));
        assert_eq!(site.offline(&["check"]).await.0, 0);
        site.configure(&format!("{open}password_file = 'passwords'\nusers.admin.role = 'admin'"));
        site.add_users(&["admin"]).await;
        assert_eq!(site.offline(&["check"]).await.0, 0);
    }
}

#[tokio::test]
async fn clients_with_no_name_can_have_rights_of_their_own() {
    let site = guarded("").await;
    site.configure(&format!("allow_anonymous = true\n{MQTT}{USERS}[users.anonymous]\nput = ['suggestions']"));
    site.reload().await.unwrap();
    let nobody = sign_in(&site, None).await.unwrap();
    nobody.publisher("suggestions").unwrap().publish("more lanes").await.unwrap();
    assert_eq!(nobody.consumer("suggestions").await.unwrap_err().code(), Some(ErrorCode::Forbidden));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reconnect_storm_lets_everybody_in_and_costs_an_early_client_nothing() {
    let storm = Storm::run(150).await;
    assert_eq!((storm.staying, storm.falls, storm.early_reconnects), (150, 0, 0), "{storm:?}");
    assert!(storm.counts[0].1 < 150, "the early client was not early");
}
