//! Turns Ctrl-C and SIGTERM into an orderly stop.

use std::io;
use std::time::Duration;

use tokio::sync::watch;

use crate::failure::Failure;
use crate::output::note;

/// How long an orderly stop may take. Output that nobody reads would hold it up for ever.
const GRACE: Duration = Duration::from_secs(3);

pub(crate) struct Stop(watch::Receiver<bool>);

impl Stop {
    /// Takes over the signals.
    pub(crate) fn listen() -> Result<Self, Failure> {
        let signal = signal().map_err(Failure::System)?;
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            signal.await;
            sender.send_replace(true);
            tokio::time::sleep(GRACE).await;
            note("error: could not stop in good order; unacknowledged messages will be delivered again");
            std::process::exit(1);
        });
        Ok(Self(receiver))
    }

    /// Runs `work`, unless or until a stop is asked for.
    pub(crate) async fn unless_asked<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.0.wait_for(|asked| *asked) => None,
            result = work => Some(result),
        }
    }
}

fn signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
