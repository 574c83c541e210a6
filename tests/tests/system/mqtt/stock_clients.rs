//! Clients that others wrote. `tests/run` installs those that are not Rust.

use std::process::Stdio;

use mq_tests::{Site, soon};
use tokio::process::Command;

use super::start;

fn mosquitto(site: &Site, program: &str, arguments: &str) -> Command {
    let mut command = Command::new(format!("mosquitto_{program}"));
    command.args(["-h", "127.0.0.1", "-p", &site.listener("mqtt").port().to_string()]);
    command.args(arguments.split(' ')).stdin(Stdio::null()).kill_on_drop(true);
    command
}

async fn printed(mut command: Command) -> String {
    let output = soon(command.output()).await.unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs mosquitto-clients"]
async fn mosquittos_clients_keep_a_session_through_a_kill() {
    let mut site = start("").await;
    for version in ["mqttv311", "mqttv5"] {
        let subscriber = format!("-V {version} -c -i {version} -q 2 -t {version}/#");
        printed(mosquitto(&site, "sub", &format!("{subscriber} -E"))).await;
        for qos in [1, 2] {
            let flags = format!("-V {version} -q {qos} -t {version}/{qos} -m stop -r");
            printed(mosquitto(&site, "pub", &flags)).await;
        }
        site.bounce(true).await;
        let all = printed(mosquitto(&site, "sub", &format!("{subscriber} -C 4 -F %t,%q,%r,%p"))).await;
        let mut lines: Vec<_> = all.lines().collect();
        lines.sort_unstable();
        assert_eq!(lines, ["1,1,0", "1,1,1", "2,2,0", "2,2,1"].map(|line| format!("{version}/{line},stop")));
    }
    printed(mosquitto(&site, "pub", "-V 5 -q 1 -t $queue/tolls -m AB-1 -D publish user-property lane 3"))
        .await;
    assert_eq!(
        printed(mosquitto(&site, "sub", "-V 5 -q 1 -t $queue/tolls -C 1 -F %p,%P")).await,
        "AB-1,lane:3\n"
    );
}

#[tokio::test]
#[ignore = "needs python3-paho-mqtt"]
async fn paho_for_python_works_over_tcp_and_websocket() {
    let site = start("").await;
    for (transport, listener) in [("tcp", "mqtt"), ("websockets", "websocket")] {
        for version in ["4", "5"] {
            // The system's own, which is the one that has Debian's packages.
            let mut python = Command::new("/usr/bin/python3");
            python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/mqtt/paho_round_trip.py"));
            python.args([&site.listener(listener).port().to_string(), transport, version]).kill_on_drop(true);
            assert_eq!(printed(python).await, "301 messages, and the will\n");
        }
    }
}

macro_rules! rumqttc_round_trip {
    ($test:ident, $client:ty, $options:ty, $event:path, $publish:path, $qos:ty) => {
        #[tokio::test]
        async fn $test() {
            let site = start("").await;
            let options = <$options>::new("rumqttc", "127.0.0.1", site.listener("mqtt").port());
            let (client, mut events) = <$client>::new(options, 1000);
            client.subscribe("loop/+", <$qos>::ExactlyOnce).await.unwrap();
            let levels = [<$qos>::AtMostOnce, <$qos>::AtLeastOnce, <$qos>::ExactlyOnce];
            for (number, qos) in (0..900).zip(levels.into_iter().cycle()) {
                client.publish("loop/back", qos, false, number.to_string()).await.unwrap();
            }
            for (number, qos) in (0..900).zip(levels.into_iter().cycle()) {
                let got = loop {
                    if let $event($publish(publish)) = soon(events.poll()).await.unwrap() {
                        break publish;
                    }
                };
                assert_eq!((got.qos, got.payload), (qos, number.to_string().into()));
            }
        }
    };
}

rumqttc_round_trip!(
    rumqttc_works_in_version_3,
    rumqttc::AsyncClient,
    rumqttc::MqttOptions,
    rumqttc::Event::Incoming,
    rumqttc::Packet::Publish,
    rumqttc::QoS
);
rumqttc_round_trip!(
    rumqttc_works_in_version_5,
    rumqttc::v5::AsyncClient,
    rumqttc::v5::MqttOptions,
    rumqttc::v5::Event::Incoming,
    rumqttc::v5::Incoming::Publish,
    rumqttc::v5::mqttbytes::QoS
);
