//! The SQL, on one connection.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Result, Value};

use crate::store::{FORMAT, MAX_KEY_BYTES};

/// Begins the table's comment, and its format follows.
const LABEL: &str = "mq-sdo format ";
const MAX_ROWS: usize = 256;
/// What the protocol adds to a row's key and value, at most.
const ROW_OVERHEAD_BYTES: usize = 32;
/// The same for a statement.
const STATEMENT_OVERHEAD_BYTES: usize = 64;

/// A key, and its value if it is to be stored.
pub(super) type Row<'a> = (&'a str, Option<&'a [u8]>);

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    /// Answers with the table's format, little-endian, unless it was not made for objects.
    Inspect {
        may_create: bool,
    },
    Load(&'a str),
    Store(&'a [Row<'a>]),
    Remove(&'a [Row<'a>]),
}

pub(super) fn max_value_bytes(packet_bytes: usize) -> usize {
    packet_bytes.saturating_sub(STATEMENT_OVERHEAD_BYTES + ROW_OVERHEAD_BYTES + MAX_KEY_BYTES)
}

pub(super) async fn packet_bytes(conn: &mut Conn) -> Result<usize> {
    let server = conn.query_first("SELECT @@max_allowed_packet").await?.unwrap_or(1 << 20);
    Ok(conn.opts().max_allowed_packet().map_or(server, |client| client.min(server)))
}

pub(super) async fn run(
    conn: &mut Conn,
    table: &str,
    packet_bytes: usize,
    request: Request<'_>,
) -> Result<Option<Vec<u8>>> {
    match request {
        Request::Inspect { may_create } => {
            Ok(inspect(conn, table, may_create).await?.map(|format| format.to_le_bytes().into()))
        }
        Request::Load(key) => {
            let query = format!("SELECT object FROM `{table}` WHERE object_key = ?");
            let found = conn.exec_first::<mysql_async::Row, _, _>(query, (key,)).await?;
            let read = |row| mysql_async::from_row_opt(row).map_err(|_| "the table holds a NULL".into());
            found.map(read).transpose().map_err(mysql_async::Error::Other)
        }
        Request::Store(rows) => {
            let replace =
                |rows| format!("REPLACE INTO `{table}` (object_key, object) VALUES {}", list("(?,?)", rows));
            write(conn, rows, packet_bytes, replace).await.map(|()| None)
        }
        Request::Remove(rows) => {
            let delete = |rows| format!("DELETE FROM `{table}` WHERE object_key IN ({})", list("?", rows));
            write(conn, rows, packet_bytes, delete).await.map(|()| None)
        }
    }
}

/// A table of other types would fold the case of keys or cut values short, and one of another engine would
/// ignore transactions.
async fn inspect(conn: &mut Conn, table: &str, may_create: bool) -> Result<Option<u32>> {
    const NO_SUCH_TABLE: u16 = 1146;
    match conn.query_drop(format!("SELECT 1 FROM `{table}` LIMIT 0")).await {
        Err(mysql_async::Error::Server(error)) if error.code == NO_SUCH_TABLE && may_create => {
            let columns =
                format!("object_key VARBINARY({MAX_KEY_BYTES}) PRIMARY KEY, object LONGBLOB NOT NULL");
            let options = format!("ENGINE = InnoDB COMMENT = '{LABEL}{FORMAT}'");
            conn.query_drop(format!("CREATE TABLE IF NOT EXISTS `{table}` ({columns}) {options}")).await?;
        }
        other => other?,
    }
    let this = format!("table_schema = DATABASE() AND table_name = '{table}'");
    let comment = format!("SELECT table_comment FROM information_schema.tables WHERE {this}");
    let comment: Vec<u8> = conn.query_first(comment).await?.unwrap_or_default();
    // A table that its owner made may have no label.
    let format = String::from_utf8_lossy(&comment).strip_prefix(LABEL).and_then(|text| text.parse().ok());
    if format.is_some_and(|format| format != FORMAT) {
        return Ok(format);
    }
    let fitting = format!(
        "SELECT (SELECT COUNT(*) FROM information_schema.tables WHERE {this} AND engine = 'InnoDB') \
         + (SELECT COUNT(*) FROM information_schema.columns WHERE {this} AND ( \
             column_name = 'object' AND data_type = 'longblob' OR column_name = 'object_key' AND \
             data_type = 'varbinary' AND character_maximum_length >= {MAX_KEY_BYTES} AND column_key = 'PRI'))"
    );
    Ok((conn.query_first(fitting).await? == Some(3_u64)).then_some(FORMAT))
}

/// Even one statement gets a transaction. Its COMMIT is sent only once it holds the rows' locks, so a write that
/// timed out either never commits or does so before the next write to those rows.
async fn write(
    conn: &mut Conn,
    mut rows: &[Row<'_>],
    packet_bytes: usize,
    statement: impl Fn(usize) -> String,
) -> Result<()> {
    conn.query_drop("START TRANSACTION").await?;
    while !rows.is_empty() {
        let (now, later) = rows.split_at(rows_that_fit(rows, packet_bytes));
        let fields = now.iter().flat_map(|&(key, value)| [Some(key.as_bytes()), value]).flatten();
        conn.exec_drop(statement(now.len()), fields.map(Value::from).collect::<Vec<_>>()).await?;
        rows = later;
    }
    conn.query_drop("COMMIT").await
}

/// A power of two, so that a connection prepares few statements.
fn rows_that_fit(rows: &[Row<'_>], packet_bytes: usize) -> usize {
    let mut bytes = STATEMENT_OVERHEAD_BYTES;
    let fitting = rows.iter().take(MAX_ROWS).take_while(|(key, value)| {
        bytes += ROW_OVERHEAD_BYTES + key.len() + value.map_or(0, <[u8]>::len);
        bytes <= packet_bytes
    });
    1 << fitting.count().max(1).ilog2()
}

fn list(item: &str, count: usize) -> String {
    vec![item; count].join(",")
}
