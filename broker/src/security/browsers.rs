//! Keeps other sites' pages from using a browser that can reach this broker.

use std::net::IpAddr;

use axum::http::header::{HOST, HeaderMap, ORIGIN};

use crate::config::HttpTable;

impl HttpTable {
    /// Checks a request's `Host` and `Origin`.
    ///
    /// A hostile page can have its own name lead here, so an unknown name is refused. An address cannot be made to.
    pub(crate) fn admit(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let [host, origin] =
            [HOST, ORIGIN].map(|name| headers.get(name).map(|value| value.to_str().unwrap_or_default()));
        let host = host.ok_or("the request has no Host")?;
        let name = host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(name, _)| name);
        let is_known = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|own| own.eq_ignore_ascii_case(name));
        if !is_known {
            return Err("the broker does not go by this Host; add the name to `hosts` under [http]");
        }
        let is_welcome = |origin: &str| {
            origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
                || self.origins.iter().any(|own| own.eq_ignore_ascii_case(origin))
        };
        match origin.is_none_or(is_welcome) {
            true => Ok(()),
            false => Err("pages of this Origin may not use the broker; add it to `origins` under [http]"),
        }
    }
}
