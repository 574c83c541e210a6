//! Who may connect and do what, and how this broker proves itself. The files that this names are read later.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

use super::channels::broker_address;
use super::table::tables;
use super::{ConfigError, ManagerSettings, file};
use crate::security::{ANONYMOUS, Grants, Role, check_user_name};

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as [users.station-17]")]
pub(super) struct UserTable {
    role: Option<Role>,
    publish: Vec<String>,
    subscribe: Vec<String>,
    put: Vec<String>,
    get: Vec<String>,
    sessions: Option<Vec<String>>,
    groups: Vec<String>,
    certificate: Option<bool>,
    revoked: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(remote = "Self")]
#[serde(deny_unknown_fields, expecting = "a table such as [tls]")]
pub(crate) struct TlsTable {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) client_ca: Option<PathBuf>,
    #[serde(default)]
    pub(crate) require_client_certificate: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as [http]")]
pub(crate) struct HttpTable {
    pub(crate) hosts: Vec<String>,
    pub(crate) origins: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as [peers.\"centre.example:7411\"]")]
pub(crate) struct PeerTable {
    pub(crate) tls: Option<bool>,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
    pub(crate) user: Option<String>,
    pub(crate) password_file: Option<PathBuf>,
    pub(crate) password_env: Option<String>,
}

tables!(UserTable, TlsTable, HttpTable, PeerTable);

#[derive(Clone, Debug)]
pub(crate) struct SecuritySettings {
    pub(crate) allow_anonymous: bool,
    pub(crate) password_file: Option<PathBuf>,
    /// By name or pattern. `None` is one that is revoked.
    pub(crate) users: IndexMap<String, Option<Grants>>,
    pub(crate) tls: Option<TlsTable>,
    pub(crate) http: HttpTable,
    /// By the address that channels dial.
    pub(crate) peers: IndexMap<String, PeerTable>,
}

impl PeerTable {
    pub(crate) fn has_tls(&self) -> bool {
        self.tls.unwrap_or(self.ca.is_some() || self.certificate.is_some())
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        let refuse = |key: &str, cause: &str| Err(ConfigError::at(key, cause));
        let passwords = usize::from(self.password_file.is_some()) + usize::from(self.password_env.is_some());
        if self.tls == Some(false) && (self.ca.is_some() || self.certificate.is_some()) {
            refuse("tls", "certificates are of use only with TLS; remove this, or them")
        } else if self.certificate.is_some() != self.key.is_some() {
            refuse("certificate", "a certificate and its key go together; give both")
        } else if passwords != usize::from(self.user.is_some()) {
            refuse("user", "a user goes with one of password_file and password_env")
        } else {
            Ok(())
        }
    }
}

pub(super) fn resolve(
    file: &file::File,
    managers: &[ManagerSettings],
) -> Result<SecuritySettings, ConfigError> {
    let user = |(name, table): (&String, _)| {
        Ok((name.clone(), grants(name, table).map_err(|error| error.within(&format!("users.{name}")))?))
    };
    let peer = |(name, table): (&String, &PeerTable)| {
        let server =
            check_peer(name, table, managers).map_err(|error| error.within(&format!("peers.{name:?}")))?;
        Ok((server, table.clone()))
    };
    let settings = SecuritySettings {
        allow_anonymous: file.allow_anonymous,
        password_file: file.password_file.clone(),
        users: file.users.iter().map(user).collect::<Result<_, ConfigError>>()?,
        tls: file.tls.clone(),
        http: file.http.clone(),
        peers: file.peers.iter().map(peer).collect::<Result<_, ConfigError>>()?,
    };
    check_means(&settings)?;
    check_http(&settings.http).map_err(|error| error.within("http"))?;
    Ok(settings)
}

fn grants(name: &str, table: &UserTable) -> Result<Option<Grants>, ConfigError> {
    check_user_name(&name.replace('*', "x")).map_err(|cause| ConfigError::at("", cause))?;
    let UserTable { role, publish, subscribe, put, get, sessions, groups, certificate, revoked } = table;
    let any_session = ["*".to_owned()];
    let mut grants = Grants::new(
        *role,
        [publish, subscribe],
        [put, get],
        [sessions.as_deref().unwrap_or(&any_session), groups],
    )?;
    // Whoever signs the fleet's certificates should not be able to make an administrator.
    grants.takes_certificates = certificate.unwrap_or(role.is_none());
    Ok((!revoked).then_some(grants))
}

/// Refuses users who could never sign in, and means of signing in for which there are no users.
fn check_means(settings: &SecuritySettings) -> Result<(), ConfigError> {
    let refuse = |key: &str, cause: &str| Err(ConfigError::at(key, cause));
    let tls = settings.tls.as_ref();
    let has_ca = tls.is_some_and(|tls| tls.client_ca.is_some());
    let (has_users, has_anonymous) =
        (settings.users.keys().any(|name| name != ANONYMOUS), settings.users.contains_key(ANONYMOUS));
    let no_users = "no user has any rights; add a table such as [users.admin] with role = \"admin\"";
    if tls.is_some_and(|tls| tls.require_client_certificate) && !has_ca {
        refuse("tls.require_client_certificate", "this needs client_ca, the authority that signs them")
    } else if !has_users && settings.password_file.is_some() {
        refuse("password_file", no_users)
    } else if !has_users && has_ca {
        refuse("tls.client_ca", no_users)
    } else if has_users && settings.password_file.is_none() && !has_ca {
        refuse(
            "users",
            "nobody could sign in; add password_file = \"passwords\" at the top, or client_ca to [tls]",
        )
    } else if has_anonymous && !settings.allow_anonymous {
        refuse(
            "users.anonymous",
            "these are the rights of clients with no name; add allow_anonymous = true at the top",
        )
    } else if has_users && settings.allow_anonymous && !has_anonymous {
        refuse("allow_anonymous", "with users, such clients need rights of their own; add [users.anonymous]")
    } else {
        Ok(())
    }
}

fn check_http(http: &HttpTable) -> Result<(), ConfigError> {
    let is_host =
        |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if let Some(index) = http.hosts.iter().position(|host| !is_host(host)) {
        return Err(ConfigError::at(
            format!("hosts[{index}]"),
            "write a name alone, such as \"broker.example\"",
        ));
    }
    let is_origin =
        |origin: &str| origin.split_once("://").is_some_and(|(_, host)| broker_address(host).is_ok());
    http.origins.iter().position(|origin| !is_origin(origin)).map_or(Ok(()), |index| {
        Err(ConfigError::at(
            format!("origins[{index}]"),
            "write one such as \"https://fleet.example\", with no path",
        ))
    })
}

/// Gives its address as the channels have it.
fn check_peer(name: &str, table: &PeerTable, managers: &[ManagerSettings]) -> Result<String, ConfigError> {
    let server = broker_address(name).map_err(|cause| ConfigError::at("", cause))?;
    if !managers
        .iter()
        .flat_map(|manager| &manager.channels)
        .any(|channel| channel.server().is_some_and(|all| all.split(',').any(|own| own == server)))
    {
        return Err(ConfigError::at("", "no channel dials this; write the HOST:PORT of its mq:// address"));
    }
    table.check().map(|()| server)
}
