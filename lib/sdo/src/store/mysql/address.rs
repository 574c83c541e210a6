//! Reads a store's URL. No error quotes from it, since any part of a malformed one may be the password.

use mysql_async::{Opts, OptsBuilder};

use crate::store::StoreError;

const DEFAULT_TABLE: &str = "sdo_objects";

/// Keys must not be converted, a load must not read an old snapshot, and a transaction whose connection was cut
/// must not keep its locks for hours.
const SESSION: &str = "SET NAMES binary, autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
                       wait_timeout = 60";

pub(super) struct Address {
    pub(super) options: Opts,
    /// Safe between backticks and between quotes.
    pub(super) table: String,
    /// For messages.
    pub(super) place: String,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, StoreError> {
        let invalid = |cause: &str| {
            StoreError::Invalid(format!("{cause}; write mysql://USER:PASSWORD@HOST:PORT/DATABASE?table=NAME"))
        };
        let rest = url.strip_prefix("mysql://").or(url.strip_prefix("mariadb://"));
        let rest = rest.ok_or_else(|| invalid("the store's URL has another scheme"))?;
        if rest.find(['/', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
            return Err(invalid("the store's URL has a /, ?, # or @ that must be percent-encoded"));
        }
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (tables, others): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("table="));
        let table = tables.last().map_or(DEFAULT_TABLE, |pair| &pair["table=".len()..]);
        if !(1..=64).contains(&table.len()) || !table.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
        {
            return Err(invalid("a table's name is 1 to 64 ASCII letters, digits or underscores"));
        }
        let options = Opts::from_url(&format!("mysql://{base}?{}", others.join("&")))
            .map_err(|_| invalid("the store's URL is malformed, or has an unknown or bad parameter"))?;
        let database = options.db_name().ok_or_else(|| invalid("the store's URL names no database"))?;
        let place =
            format!("table {database}.{table} at {}:{}", options.ip_or_hostname(), options.tcp_port());
        // The driver would otherwise move to any socket that the server names, even through a tunnel.
        let options = OptsBuilder::from_opts(options).prefer_socket(false).init(vec![SESSION]).into();
        Ok(Self { options, table: table.to_owned(), place })
    }
}
