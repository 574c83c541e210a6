//! The `mq-broker` program.

mod allocator;
mod flags;
mod passwd;
mod serve;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use mq_broker::offline::{self, Findings};
use mq_broker::{Config, ConfigError, Error};
use serde_json::json;

use crate::flags::{Command, Flags};

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{0}")]
    Input(&'static str),
    #[error("cannot read {}: {}; check the name", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("the data is damaged; `mq-broker verify` says where")]
    Damaged,
    #[error(transparent)]
    Broker(#[from] Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let failure = match run(&flags) {
        Ok(code) => return code,
        Err(failure) => failure,
    };
    let text = match flags.json || flags.log_json {
        true => json!({ "error": failure.to_string() }).to_string(),
        false => format!("error: {failure}"),
    };
    drop(writeln!(io::stderr(), "{text}"));
    ExitCode::from(match failure {
        Failure::Config(_) | Failure::Input(_) | Failure::Unreadable(..) => 2,
        Failure::Broker(Error::Config(_) | Error::NoSuchQueue { .. } | Error::Restore { .. }) => 2,
        _ => 1,
    })
}

fn run(flags: &Flags) -> Result<ExitCode, Failure> {
    let config = || flags.sources.read();
    let judge = |findings: Findings| {
        report(&findings, flags.json)?;
        Ok(if findings.is_sound() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    };
    match &flags.command {
        None => serve::run(reachable(config()?)?, flags)?,
        Some(Command::Check) => report(&reachable(config()?)?.check()?, flags.json)?,
        Some(Command::Passwd(own)) => passwd::run(own, &flags.sources, flags.json)?,
        Some(Command::Verify) => return judge(offline::verify(&config()?)?),
        Some(Command::Restore { file }) => return judge(restore(&config()?, file)?),
        Some(Command::Repair) => report(&offline::repair(&config()?)?, flags.json)?,
        Some(Command::Dump { queue }) => {
            match offline::dump(&config()?, queue.as_deref(), BufWriter::new(io::stdout())) {
                Err(Error::Output { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => {}
                Ok(findings) if !findings.is_sound() => return Err(Failure::Damaged),
                dumped => drop(dumped?),
            }
        }
        Some(Command::Completions { shell }) => {
            // Written to memory, since the generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Flags::command(), "mq-broker", &mut script);
            let script = String::from_utf8_lossy(&script);
            if flags.json { print(&json!({ "script": script })) } else { print(&script) }?;
        }
        Some(Command::Man { folder }) => clap_mangen::generate_to(Flags::command(), folder)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn reachable(config: Config) -> Result<Config, Failure> {
    let cause = "the configuration names no listener; add `native = \"127.0.0.1:7411\"` under [listen], or pass --listen";
    config.has_listener().then_some(config).ok_or(Failure::Input(cause))
}

fn restore(config: &Config, file: &Path) -> Result<Findings, Failure> {
    if file == Path::new("-") {
        return Ok(offline::restore(config, io::stdin().lock())?);
    }
    Ok(offline::restore(
        config,
        File::open(file).map_err(|error| Failure::Unreadable(file.to_owned(), error))?,
    )?)
}

fn report(report: &(impl std::fmt::Display + serde::Serialize), json: bool) -> io::Result<()> {
    if json { print(&json!(report)) } else { print(report) }
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(text: &impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}").or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}
