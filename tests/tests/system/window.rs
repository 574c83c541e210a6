//! With a target delay, the broker finds the idle window by itself.

use mq_protocol::status::ManagerStatus;
use mq_tests::{Site, enrol, soon, vehicle};

const FLEET: u64 = 20;

/// Resumes sessions, of which few fit in RAM, until the broker has measured enough to judge this target.
async fn judge(target: &str) -> (Site, ManagerStatus) {
    let site =
        Site::start(&format!("managers.m.sessions = {{ target_delay = '{target}', max_ready = 16 }}")).await;
    let window = site.handed_over().await.window;
    assert_eq!((window.outlook.as_str(), window.seconds), ("measuring", Some(30.0)));
    let judged = soon(async {
        loop {
            enrol(&site, 0..FLEET, |session, _| session).await;
            let manager = site.status_when(|_| true).await.managers.swap_remove(0);
            if manager.sessions.window.outlook != "measuring" {
                break manager;
            }
        }
    })
    .await;
    (site, judged)
}

#[tokio::test]
async fn an_easy_target_shrinks_the_window_and_sessions_leave_by_it() {
    let (site, manager) = judge("1m").await;
    let window = &manager.sessions.window;
    assert_eq!((window.outlook.as_str(), window.seconds), ("met", Some(1.0)), "{window:#?}");
    assert!(window.hit_rate.is_some() && window.load_delay_seconds.is_some() && manager.alarms.is_empty());
    assert_eq!(site.all_evicted().await.count, FLEET);
}

#[tokio::test]
async fn a_target_that_cannot_be_met_raises_an_alarm_and_stops_nothing() {
    let (site, manager) = judge("1ns").await;
    assert_eq!(manager.sessions.window.outlook, "unreachable");
    let alarm = &manager.alarms[0];
    assert!(alarm.kind == "session-target" && alarm.text.contains("raise target_delay"), "{alarm:?}");
    assert!(site.client().await.session(&vehicle(0)).await.unwrap().resumed());
}
