//! `mq backup`: writes a running broker's data to a file.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::Args;
use mq_client::{Client, Error};
use mq_sizing::units::format_bytes;
use serde_json::json;

use crate::confirm::Consent;
use crate::failure::Failure;
use crate::output::{Format, write_out};
use crate::server::Server;
use crate::stop::Stop;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  mq backup centre.tar\n  mq backup - | gzip > centre.tar.gz\n  mq-broker restore centre.tar --config centre.toml"
)]
#[group(skip)]
pub(crate) struct Flags {
    /// The file to write, or - for standard output
    file: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

pub(crate) async fn run(
    Flags { file, consent }: &Flags,
    server: &Server,
    format: Format,
) -> Result<(), Failure> {
    if file == Path::new("-") && !io::stdout().is_terminal() {
        return server.with("backup", async |client| copy(client, write_out).await.map(drop)).await;
    }
    if file == Path::new("-") || (file.exists() && !file.is_file()) {
        return Err(Error::Invalid(format!(
            "{} cannot take a backup; name a file, or give - and a pipe",
            file.display()
        ))
        .into());
    }
    if file.exists() {
        consent.get(async || Ok(format!("replace {}", file.display()))).await?;
    }
    // Only a whole backup gets the name.
    let partial = file.with_added_extension(format!("{}.partial", std::process::id()));
    let saving = server.with("backup", async |client| save(client, &partial, file).await);
    let interrupted = || Err(Failure::File(file.clone(), io::ErrorKind::Interrupted.into()));
    let saved = Stop::listen()?.unless_asked(saving).await.unwrap_or_else(interrupted);
    let bytes = saved.inspect_err(|_| drop(fs::remove_file(&partial)))?;
    let report = json!({ "file": file.display().to_string(), "bytes": bytes });
    format.print_with(&report, || format!("wrote {} to {}", format_bytes(bytes), file.display()))
}

async fn save(client: &Client, partial: &Path, file: &Path) -> Result<u64, Failure> {
    let failed = |error| Failure::File(file.to_owned(), error);
    let mut out = File::options().write(true).create_new(true).mode(0o600).open(partial).map_err(failed)?;
    let bytes = copy(client, |piece| out.write_all(piece).map_err(failed)).await?;
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    out.sync_all()
        .and_then(|()| fs::rename(partial, file))
        .and_then(|()| File::open(folder)?.sync_all())
        .map_err(failed)?;
    Ok(bytes)
}

async fn copy(client: &Client, mut write: impl FnMut(&[u8]) -> Result<(), Failure>) -> Result<u64, Failure> {
    let (mut backup, mut bytes) = (client.backup().await?, 0);
    while let Some(piece) = backup.next_piece().await? {
        write(&piece)?;
        bytes += piece.len() as u64;
    }
    Ok(bytes)
}
