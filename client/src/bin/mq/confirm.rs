//! Asks before anything is destroyed.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use crate::failure::Failure;

#[derive(clap::Args)]
pub(crate) struct Consent {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// `deed` completes "Really …?". It is worked out only if somebody is to be asked.
    pub(crate) async fn get(
        &self,
        deed: impl AsyncFnOnce() -> Result<String, Failure>,
    ) -> Result<(), Failure> {
        if self.yes {
            return Ok(());
        }
        let deed = deed().await?;
        let mut answer = String::new();
        if io::stdin().is_terminal() {
            let _ = write!(io::stderr(), "Really {deed}? [y/N] ");
            io::stdin().lock().take(64).read_line(&mut answer).map_err(Failure::Input)?;
        }
        let is_given = ["y", "yes"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word));
        is_given.then_some(()).ok_or(Failure::Unconfirmed(deed))
    }
}
