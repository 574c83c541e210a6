//! The task of one link: it dials, passes frames both ways, and dials again.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mq_protocol::frame::BrokerFrame;
use tokio::time::{Instant, sleep, sleep_until};

use super::BACKOFF;
use super::dial::Dialled;
use super::switchboard::{Line, Side, Switchboard};
use crate::hub::Hub;
use crate::listener::Router;
use crate::runtime::outlet;
use crate::time::Time;

/// A connection that has lasted so long was no failed attempt, and neither was one that carried a confirmation.
const SETTLED: Duration = Duration::from_secs(5);

/// Carries these channels, to one of the brokers at `servers` or within this one. After any failure it tries the next.
pub(super) async fn run(hub: &Arc<Hub>, servers: Option<&str>, lines: &[Line]) {
    let (mut backoff, mut random, mut last_cause) = (BACKOFF, Rng::new(), String::new());
    let name = lines.first().map_or_else(String::new, |line| format!("channels of {}", line.manager));
    let mut servers = servers.into_iter().flat_map(|servers| servers.split(',')).cycle();
    loop {
        let server = servers.next();
        let dial = |server| {
            Dialled::connect(
                (server, hub.gate.policy().peer(server)),
                name.clone(),
                hub.heartbeat,
                hub.max_frame_bytes,
            )
        };
        let far = match server {
            Some(server) => dial(server).await.map(Some),
            None => Ok(None),
        };
        let cause = match far {
            Ok(far) => {
                tracing::info!("the link is up");
                hub.board.link_is(lines, None);
                let started = Instant::now();
                let Err(cause) = carry(hub, far, lines, random.fork()).await;
                if started.elapsed() >= SETTLED
                    || hub.board.last_confirmation(lines) >= Some(started.into_std())
                {
                    backoff.reset();
                }
                last_cause.clear();
                cause
            }
            Err(cause) => cause,
        };
        if cause != last_cause {
            tracing::warn!("the link is down: {cause}; messages wait, and it is tried again");
        }
        hub.board.link_is(lines, Some(&server.map_or(cause.clone(), |server| format!("{server}: {cause}"))));
        last_cause = cause;
        sleep(backoff.next_pause(random.f64())).await;
    }
}

/// Goes on until the connection fails, and says why.
async fn carry(
    hub: &Arc<Hub>,
    mut far: Option<Dialled>,
    lines: &[Line],
    random: Rng,
) -> Result<Infallible, String> {
    let (outlet, mut outflow) = outlet();
    let near = Router::new(hub, hub.new_connection(), None, outlet);
    let limits = (hub.max_frame_bytes, far.as_ref().map_or(0, |far| far.max_frame_bytes));
    let (mut switchboard, started) = (Switchboard::new(lines, limits, random), Instant::now());
    let now = || Time::at(started.elapsed());
    loop {
        let wake = switchboard.wake_at().map(|time| started + time.elapsed());
        let is_busy = far.as_ref().is_some_and(Dialled::is_busy);
        // What comes from afar causes answers, so it waits while those pile up.
        let has_room = !near.outlet().is_full();
        let outcome = tokio::select! {
            frame = outflow.next(), if !is_busy => {
                if let BrokerFrame::Closed(closed) = &frame {
                    near.release(closed.handle);
                }
                switchboard.hear(Side::Near, frame, now())
            }
            frame = exchange(far.as_mut(), has_room) => {
                frame?.map_or(Ok(()), |frame| switchboard.hear(Side::Far, frame, now()))
            }
            () = sleep_until(wake.unwrap_or(started)), if wake.is_some() => switchboard.advance(now()),
        };
        switchboard.news.drain(..).for_each(|(place, news)| hub.board.post(place, news));
        outcome.map_err(|fault| fault.to_string())?;
        for (side, frame) in switchboard.frames.drain(..) {
            match far.as_mut().filter(|_| side == Side::Far) {
                Some(far) => far.push(&frame),
                None => {
                    let _no_snapshot = hub.desk.stillness.read().await;
                    near.send(frame).await.map_err(|fault| fault.to_string())?;
                }
            }
        }
    }
}

async fn exchange(far: Option<&mut Dialled>, may_read: bool) -> Result<Option<BrokerFrame>, String> {
    match far {
        Some(far) => far.exchange(may_read).await,
        None => pending().await,
    }
}
