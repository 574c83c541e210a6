//! The security settings, with all the files that they name read and checked.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt};

use indexmap::IndexMap;
use mq_protocol::frame::Credentials;
use mq_tls::{Acceptor, ClientCheck, Connector};

use super::rights::glob;
use super::{ANONYMOUS, Grants, User, check_user_name, password_file};
use crate::config::{ClusterSettings, HttpTable, PeerTable, text};
use crate::{Config, ConfigError};

pub(crate) struct Policy {
    /// With none, nobody signs in and everybody may do everything.
    users: IndexMap<String, Option<Grants>>,
    /// The places of those that are patterns. A fleet may have a table for each vehicle.
    patterns: Vec<usize>,
    pub(super) hashes: HashMap<String, Arc<str>>,
    pub(crate) tls: Option<Acceptor>,
    pub(crate) http: HttpTable,
    peers: HashMap<String, Peer>,
    /// By manager.
    clusters: HashMap<String, ClusterAccess>,
}

/// How to dial another broker.
#[derive(Clone, Debug, Default)]
pub(crate) struct Peer {
    pub(crate) tls: Option<Connector>,
    pub(crate) credentials: Option<Credentials>,
}

/// How to dial a cluster's servers.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub(crate) struct ClusterAccess {
    pub(crate) peer: Peer,
    /// The text of a NATS credentials file.
    pub(crate) credentials: Option<String>,
}

impl Policy {
    pub(crate) fn load(config: &Config) -> Result<Self, ConfigError> {
        Self::read(config).map_err(|error| config.blame(error))
    }

    fn read(config: &Config) -> Result<Self, ConfigError> {
        check_listeners(config)?;
        let settings = &config.security;
        let tls = settings.tls.as_ref().map(|tls| {
            let (ca, is_required) =
                (tls.client_ca.as_ref().map(|ca| config.locate(ca)), tls.require_client_certificate);
            let clients = ca.as_deref().map(|ca| ClientCheck { ca, is_required });
            Acceptor::new(&config.locate(&tls.certificate), &config.locate(&tls.key), clients)
        });
        let peer = |(server, table): (&String, _)| {
            let peer = Peer::load(table, config)
                .map_err(|cause| ConfigError::at(format!("peers.{server:?}"), cause))?;
            Ok((server.clone(), peer))
        };
        let cluster = |cluster: &Arc<ClusterSettings>| {
            let access = ClusterAccess::load(cluster, config)
                .map_err(|cause| ConfigError::at(format!("managers.{}.cluster", cluster.manager), cause))?;
            Ok((cluster.manager.clone(), access))
        };
        let clusters = config.managers.iter().flat_map(|manager| &manager.cluster);
        Ok(Self {
            clusters: clusters.map(cluster).collect::<Result<_, ConfigError>>()?,
            users: settings.users.clone(),
            patterns: (0..settings.users.len())
                .filter(|&place| settings.users.keys()[place].contains('*'))
                .collect(),
            hashes: config
                .password_file()
                .map(|path| password_file::load(&path))
                .transpose()?
                .unwrap_or_default(),
            tls: tls.transpose().map_err(|error| ConfigError::at("tls", error))?,
            http: settings.http.clone(),
            peers: settings.peers.iter().map(peer).collect::<Result<_, ConfigError>>()?,
        })
    }

    pub(super) fn has_users(&self) -> bool {
        !self.users.is_empty()
    }

    /// Its own table counts, or else the first whose pattern fits, unless any that fits is revoked.
    pub(super) fn user(&self, name: &str) -> Option<User> {
        check_user_name(name).ok()?;
        let patterns = self.patterns.iter().filter_map(|&place| self.users.get_index(place));
        let fitting = patterns.filter(|(pattern, _)| name != ANONYMOUS && glob(pattern, name));
        let mut tables = self.users.get(name).into_iter().chain(fitting.map(|(_, grants)| grants));
        let first = tables.next()?.as_ref()?;
        tables.all(Option::is_some).then(|| User::new(name, first))
    }

    pub(crate) fn peer(&self, server: &str) -> Peer {
        self.peers.get(server).cloned().unwrap_or_default()
    }

    pub(crate) fn cluster(&self, manager: &str) -> ClusterAccess {
        self.clusters.get(manager).cloned().unwrap_or_default()
    }
}

impl ClusterAccess {
    fn load(cluster: &ClusterSettings, config: &Config) -> Result<Self, Box<dyn std::error::Error>> {
        let read =
            |path: &PathBuf| match text::read(&config.locate(path)) {
                Ok(text) if text.contains("NATS USER JWT") && text.contains("USER NKEY SEED") => Ok(text),
                Ok(_) => Err("credentials_file: it has no JWT and seed; give the .creds file of a NATS user"
                    .to_owned()),
                Err(error) => Err(format!("credentials_file: {error}")),
            };
        let credentials = cluster.credentials_file.as_ref().map(read).transpose()?;
        Ok(Self { peer: Peer::load(&cluster.access, config)?, credentials })
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("users", &self.users.keys()).finish_non_exhaustive()
    }
}

impl Peer {
    fn load(table: &PeerTable, config: &Config) -> Result<Self, Box<dyn std::error::Error>> {
        let mut tls = match &table.ca {
            Some(ca) => Some(Connector::trusting(config.locate(ca))?),
            None => table.has_tls().then(Connector::system),
        };
        if let Some((certificate, key)) = table.certificate.as_ref().zip(table.key.as_ref()) {
            tls = tls
                .map(|tls| tls.with_identity(config.locate(certificate), config.locate(key)))
                .transpose()?;
        }
        // Either key may hold the password itself by mistake, so no error repeats one.
        let password = match (&table.password_file, &table.password_env) {
            (Some(file), _) => Some(
                mq_tls::read_password(config.locate(file))
                    .map_err(|error| format!("password_file: {}", error.cause()))?,
            ),
            (None, Some(name)) => {
                Some(env::var(name).map_err(|_| "the variable that password_env names is not set")?)
            }
            (None, None) => None,
        };
        Ok(Self {
            tls,
            credentials: table.user.clone().zip(password).map(|(user, word)| Credentials::new(user, word)),
        })
    }
}

fn check_listeners(config: &Config) -> Result<(), ConfigError> {
    let settings = &config.security;
    for (listener, address) in &config.listeners {
        let refuse = |cause: String| Err(ConfigError::at(format!("listen.{}", listener.key()), cause));
        if listener.has_tls && settings.tls.is_none() {
            return refuse("this needs a [tls] table with a certificate and a key".to_owned());
        }
        if !address.ip().to_canonical().is_loopback()
            && settings.users.is_empty()
            && !settings.allow_anonymous
        {
            return refuse(format!(
                "{address} is open to other machines, and nobody has to sign in; add [users], or write \
                 allow_anonymous = true at the top of the configuration"
            ));
        }
    }
    match settings.tls.is_some() && !config.listeners.keys().any(|listener| listener.has_tls) {
        true => Err(ConfigError::at("tls", "no listener uses this; add one such as native_tls to [listen]")),
        false => Ok(()),
    }
}
