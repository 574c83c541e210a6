//! WeirMQ and its peers, back to back, under one load generator.

mod alone;
pub(crate) mod cluster;
mod contests;
mod dialect;
mod line;
mod load;
mod payload;
mod plot;
mod report;
mod server;
mod trial;

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::server::Broker;
use self::trial::Standing;
use crate::{Result, allow_open_files};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// FlashMQ's program, to start with its best settings
    #[arg(long, value_name = "FILE")]
    flashmq: Option<PathBuf>,
    /// Another MQTT broker, which runs on this machine and lets anybody in
    #[arg(long, value_name = "NAME=IP:PORT", value_parser = running)]
    mqtt: Vec<Broker>,
    /// Only these parts, such as memory,qos1,backlog,idle
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    only: Vec<String>,
    /// Runs of each side, of which the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=25))]
    runs: u8,
    /// For how long each run publishes
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=30))]
    seconds: u64,
    /// Put the tables into this page, and the plots beside it, if all parts are run and FlashMQ is given
    #[arg(long, value_name = "FILE")]
    page: Option<PathBuf>,
}

fn running(text: &str) -> std::result::Result<Broker, &'static str> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || " .-_".contains(c));
    let (name, address) =
        text.split_once('=').filter(|(name, _)| is_name(name)).ok_or("write it as in emqx=127.0.0.1:1883")?;
    let address = address.parse::<SocketAddr>().ok().filter(|address| address.ip().is_loopback());
    Ok(Broker::Running(
        name.to_owned(),
        address.ok_or("load goes to loopback only; write it as in 127.0.0.1:1883")?,
    ))
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    allow_open_files()?;
    require_a_disk()?;
    let flashmq = flags.flashmq.as_ref().map(std::path::absolute).transpose()?.map(Broker::FlashMq);
    let mut contests = contests::all(&[Vec::from_iter(flashmq), flags.mqtt.clone()].concat());
    let parts: Vec<_> = contests.iter().map(|contest| contest.key).chain(["backlog", "idle"]).collect();
    if let Some(unknown) = flags.only.iter().find(|part| !parts.contains(&part.as_str())) {
        return Err(format!("--only: there is no part {unknown:?}; choose from {}", parts.join(", ")).into());
    }
    let is_wanted = |part: &str| flags.only.is_empty() || flags.only.iter().any(|wanted| wanted == part);
    contests.retain(|contest| is_wanted(contest.key));
    let has_flashmq = contests.iter().flat_map(|contest| &contest.sides).any(|side| side.broker.is_flashmq());
    let page = flags.page.as_deref().filter(|_| flags.only.is_empty() && has_flashmq);
    page.map(report::frame).transpose()?;

    let (mut text, span) = (String::new(), Duration::from_secs(flags.seconds));
    let mut say = |more: &str| {
        print!("{more}");
        text += more;
    };
    let brokers =
        contests.iter().flat_map(|contest| &contest.sides).map(|side| (side.broker.name(), &side.broker));
    let versions = brokers.collect::<BTreeMap<_, _>>().into_iter();
    let versions = versions.map(|(name, broker)| Ok(format!("{name} {}", broker.version()?)));
    let versions = versions.collect::<Result<Vec<_>>>()?.join(", ");
    say(&format!(
        "The median of {} run(s) of {} s. {versions}.\n\n{}",
        flags.runs,
        flags.seconds,
        report::STANDINGS
    ));
    let mut standings = Vec::new();
    for contest in contests {
        say(&report::standing(standings.push_mut(trial::hold(contest, flags.runs, span).await?)));
    }
    let mut findings = Vec::new();
    if is_wanted("backlog") {
        findings.extend(alone::backlog(flags.runs, span).await?);
    }
    if is_wanted("idle") {
        findings.extend(alone::idle().await?);
    }
    if !findings.is_empty() {
        say(report::FINDINGS);
        findings.iter().for_each(|finding| say(&report::finding(finding)));
    }
    if let Some(page) = page {
        publish(page, &text, &standings)?;
    }
    if flags.only.is_empty() && !has_flashmq {
        println!("\nWithout --flashmq, the targets against FlashMQ are not checked, and no page is written.");
    }
    let has_miss = |standing: &Standing| (0..standing.figures.len()).any(|side| standing.misses(side));
    Ok(!standings.iter().any(has_miss) && findings.iter().all(|finding| finding.is_met))
}

fn require_a_disk() -> Result<()> {
    const TMPFS: rustix::fs::FsWord = 0x0102_1994;
    let folder = std::env::temp_dir();
    if rustix::fs::statfs(&folder)?.f_type == TMPFS {
        return Err(format!("{} is in RAM, where a sync does nothing; set TMPDIR", folder.display()).into());
    }
    Ok(())
}

fn publish(page: &Path, tables: &str, standings: &[Standing]) -> Result<()> {
    let [before, after] = report::frame(page)?;
    fs::write(page, [&before, tables, &after].concat())?;
    let has_target = |standing: &&Standing| standing.contest.sides.iter().any(|side| side.target.is_some());
    let (paced, free): (Vec<_>, Vec<_>) =
        standings.iter().filter(has_target).partition(|standing| standing.contest.work.period.is_some());
    plot::save(&page.with_file_name("throughput.svg"), "Messages a second", &free, |figures| figures.rate)?;
    plot::save(
        &page.with_file_name("latency.svg"),
        "The 99th percentile of latency, in µs",
        &paced,
        |figures| figures.p99_micros,
    )
}
