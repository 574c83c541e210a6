//! A queue's `shed` table: what it drops under overload.

use std::fmt;
use std::time::Duration;

use mq_protocol::Priority;
use mq_sizing::shed::{Tolerance, UtilityEntry, UtilityTable};
use serde::Deserialize;

use super::ConfigError;
use super::table::tables;

/// A shorter one would be lost in the time that the broker and the consumer take to wake.
const MIN_DELAY: Duration = Duration::from_millis(10);
const MAX_FIELD_DEPTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Policy {
    Random,
    Semantic,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self")]
#[serde(deny_unknown_fields, expecting = "a table such as { policy = \"random\" }")]
pub(super) struct Table {
    policy: Policy,
    attribute: Option<String>,
    utility: Option<Vec<Worth>>,
    default: Option<f64>,
    key: Option<String>,
    #[serde(default)]
    seed: u64,
    #[serde(default)]
    dry_run: bool,
    importance: Option<f64>,
    tolerance: Option<Vec<Knee>>,
    sum: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self")]
#[serde(deny_unknown_fields, expecting = "a table such as { from = 0, to = 50, value = 0.2 }")]
struct Worth {
    from: Option<f64>,
    to: Option<f64>,
    is: Option<toml::Value>,
    value: f64,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self")]
#[serde(deny_unknown_fields, expecting = "a table such as { delivered = 0.5, utility = 0.8 }")]
struct Knee {
    delivered: f64,
    utility: f64,
}

tables!(Table, Worth, Knee);

#[derive(Debug)]
pub(crate) struct ShedSettings {
    /// Under semantic drop, what is read of a message, and what its values are worth.
    pub(crate) semantic: Option<(Source, UtilityTable)>,
    /// Messages that agree in this share their luck.
    pub(crate) key: Option<Source>,
    pub(crate) seed: u64,
    pub(crate) dry_run: bool,
    pub(crate) max_delay: Option<Duration>,
    pub(crate) importance: Option<f64>,
    pub(crate) tolerance: Option<Tolerance>,
    /// What consumers add up, if they do more than count.
    pub(crate) sum: Option<Source>,
}

/// Where in a message a value is.
#[derive(Debug)]
pub(crate) enum Source {
    /// An attribute, or a field of the descriptor.
    Attribute(String),
    /// The names that lead to it in a JSON payload.
    Field(Vec<String>),
}

impl ShedSettings {
    pub(crate) fn policy(&self) -> &'static str {
        if self.semantic.is_some() { "semantic" } else { "random" }
    }
}

impl Source {
    /// Reads `plate` as an attribute, and `$.vehicle.plate` as a field.
    pub(super) fn parse(key: &str, text: &str) -> Result<Self, ConfigError> {
        match text.strip_prefix("$.") {
            Some(path) => Self::field(key, path),
            None if text.is_empty() => {
                Err(ConfigError::at(key, "this is empty; name an attribute, such as \"speed\""))
            }
            None => Ok(Self::Attribute(text.to_owned())),
        }
    }

    /// The text that it is read from.
    pub(crate) fn as_stated(&self) -> String {
        match self {
            Self::Attribute(name) => name.clone(),
            Self::Field(path) => format!("$.{}", path.join(".")),
        }
    }

    fn field(key: &str, text: &str) -> Result<Self, ConfigError> {
        let path: Vec<_> = text.split('.').map(str::to_owned).collect();
        if path.len() > MAX_FIELD_DEPTH || path.iter().any(String::is_empty) {
            let cause =
                format!("write 1 to {MAX_FIELD_DEPTH} names with dots between, such as \"$.gps.speed\"");
            return Err(ConfigError::at(key, cause));
        }
        Ok(Self::Field(path))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attribute(name) => write!(f, "{}", name.escape_debug()),
            Self::Field(path) => write!(f, "{}", path.join(".").escape_debug()),
        }
    }
}

pub(super) fn resolve(table: &Table, max_delay: Option<Duration>) -> Result<ShedSettings, ConfigError> {
    if max_delay.is_some_and(|delay| delay < MIN_DELAY) {
        return Err(ConfigError::at("max_delay", "this is too short to hold; give at least 10ms"));
    }
    settings(table, max_delay).map_err(|error| error.within("shed"))
}

fn settings(table: &Table, max_delay: Option<Duration>) -> Result<ShedSettings, ConfigError> {
    let (foreign, needs) = match table.policy {
        Policy::Random => (
            vec![
                ("attribute", table.attribute.is_some()),
                ("utility", table.utility.is_some()),
                ("default", table.default.is_some()),
            ],
            "semantic",
        ),
        Policy::Semantic => {
            (vec![("tolerance", table.tolerance.is_some()), ("sum", table.sum.is_some())], "random")
        }
    };
    if let Some((key, _)) = foreign.into_iter().find(|(_, is_given)| *is_given) {
        return Err(ConfigError::at(
            key,
            format!("this is for policy = \"{needs}\"; remove it, or use that"),
        ));
    }
    if table.importance.is_some_and(|importance| !(1e-6..=1e6).contains(&importance)) {
        return Err(ConfigError::at(
            "importance",
            "this is out of range; give 0.000001 to 1000000, such as 2",
        ));
    }
    let tolerance = |knees: &Vec<Knee>| {
        let points: Vec<_> = knees.iter().map(|knee| (knee.delivered, knee.utility)).collect();
        Tolerance::new(&points).map_err(|error| ConfigError::at("tolerance", error))
    };
    let source =
        |key, text: &Option<String>| text.as_deref().map(|text| Source::parse(key, text)).transpose();
    Ok(ShedSettings {
        semantic: (table.policy == Policy::Semantic).then(|| semantic(table)).transpose()?,
        key: source("key", &table.key)?,
        seed: table.seed,
        dry_run: table.dry_run,
        max_delay,
        importance: table.importance,
        tolerance: table.tolerance.as_ref().map(tolerance).transpose()?,
        sum: source("sum", &table.sum)?,
    })
}

fn semantic(table: &Table) -> Result<(Source, UtilityTable), ConfigError> {
    let Some(attribute) = &table.attribute else {
        let cause = "semantic drop reads one value; give attribute = \"speed\", or \"$.speed\" for a JSON payload's field";
        return Err(ConfigError::at("", cause));
    };
    let source = Source::parse("attribute", attribute)?;
    let entries = match table.utility.as_deref() {
        None if table.attribute.as_deref() == Some("priority") => by_priority(),
        None | Some([]) => {
            let cause = "say what the values are worth, such as [{ from = 0, to = 50, value = 0.2 }, { from = 50, value = 1 }]";
            return Err(ConfigError::at("utility", cause));
        }
        Some(rows) => {
            rows.iter().enumerate().map(|(index, row)| entry(index, row)).collect::<Result<_, _>>()?
        }
    };
    let utilities = UtilityTable::new(entries, table.default.unwrap_or(0.0)).map_err(|error| {
        let is_default = table.default.is_some_and(|default| !(0.0..f64::INFINITY).contains(&default));
        let whole = if is_default { "default" } else { "utility" };
        ConfigError::at(error.entry().map_or_else(|| whole.to_owned(), entry_key), error)
    })?;
    Ok((source, utilities))
}

fn entry_key(index: usize) -> String {
    format!("utility[{index}]")
}

fn entry(index: usize, &Worth { from, to, ref is, value }: &Worth) -> Result<UtilityEntry, ConfigError> {
    let cause = match (is, from.or(to)) {
        (None, Some(_)) => return Ok(UtilityEntry::range(from, to, value)),
        (Some(toml::Value::String(text)), None) => return Ok(UtilityEntry::text(text.clone(), value)),
        (Some(toml::Value::Boolean(truth)), None) => return Ok(UtilityEntry::boolean(*truth, value)),
        (Some(_), None) => "`is` takes text, true or false; for a number, give a range with `from` and `to`",
        _ => "give either a range with `from` or `to`, or one value with `is`",
    };
    Err(ConfigError::at(entry_key(index), cause))
}

/// Each level is worth a tenth more than the one below.
fn by_priority() -> Vec<UtilityEntry> {
    let levels = (0..=Priority::HIGHEST.level()).map(f64::from);
    levels.map(|level| UtilityEntry::range(Some(level), Some(level + 1.0), (level + 1.0) / 10.0)).collect()
}
