//! The native protocol's queries, by name.

use bytes::Bytes;
use mq_protocol::{ErrorCode, Fault, admin, status};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Backup, Operator, bad_request};
use crate::hub::quoted;

#[derive(Deserialize)]
struct QueueArguments {
    queue: String,
}

#[derive(Deserialize)]
struct BackupArguments {
    #[serde(default)]
    begin: bool,
}

impl Operator {
    /// `backup` is the one that the connection is reading.
    pub(crate) async fn answer(
        &self,
        name: &str,
        arguments: &[u8],
        backup: &mut Option<Backup>,
    ) -> Result<Bytes, Fault> {
        let asked = Asked { name, arguments };
        match name {
            status::STATUS_QUERY => json(self.status().await),
            status::SESSIONS_QUERY => json(self.sessions(asked.read()?).await),
            status::ORIGINS_QUERY => json(self.origins(asked.read()?).await),
            status::ARRIVALS_QUERY => json(self.arrivals(asked.read()?).await),
            admin::QUEUE_QUERY => json(self.queue(&asked.read::<QueueArguments>()?.queue).await),
            admin::ORDER_QUERY => json(self.order(asked.read()?).await),
            admin::BROWSE_QUERY => json(self.browse(asked.read()?).await),
            admin::ESTIMATE_QUERY => json(self.estimate(asked.read()?).await),
            admin::BACKUP_QUERY => self.next_piece(asked.read()?, backup).await,
            _ => {
                let text = format!("there is no query {}; ask for one such as \"status\"", quoted(name));
                Err(Fault::new(ErrorCode::NoSuchQuery, text))
            }
        }
    }

    async fn next_piece(
        &self,
        arguments: BackupArguments,
        place: &mut Option<Backup>,
    ) -> Result<Bytes, Fault> {
        let none = || {
            Fault::new(ErrorCode::Conflict, "this connection has no backup under way; begin again".to_owned())
        };
        let mut backup = match place.take().filter(|_| !arguments.begin) {
            Some(backup) => backup,
            None if arguments.begin => self.backup().await?,
            None => return Err(none()),
        };
        let piece = backup.next().await?;
        *place = piece.is_some().then_some(backup);
        Ok(piece.unwrap_or_default())
    }
}

struct Asked<'a> {
    name: &'a str,
    arguments: &'a [u8],
}

impl Asked<'_> {
    fn read<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_slice(if self.arguments.is_empty() { b"{}" } else { self.arguments }).map_err(
            |error| {
                bad_request(format!(
                    "the arguments of {:?} are wrong: {}",
                    self.name,
                    quoted(&error.to_string())
                ))
            },
        )
    }
}

fn json(answer: Result<impl Serialize, Fault>) -> Result<Bytes, Fault> {
    Ok(serde_json::to_vec(&answer?).unwrap_or_default().into())
}
