//! A queue's settings as `KEY=VALUE` on a command line. A fuzz target includes this file.

use mq_client::Error;
use mq_client::admin::Settings;
use serde_json::Value;

/// Each part is a level of JSON, which is written and dropped by recursion.
const MAX_KEY_PARTS: usize = 8;

/// The tables that some dotted keys spell out.
pub(super) fn nest(assignments: &[(String, Value)]) -> Result<Settings, Error> {
    let mut settings = Settings::new();
    for (path, value) in assignments {
        let twice = || Error::Invalid(format!("{path} is set twice; give it once"));
        let (mut table, mut keys) = (&mut settings, path.split('.'));
        let last = keys.next_back().unwrap_or_default();
        for key in keys {
            table = table
                .entry(key)
                .or_insert_with(|| Settings::new().into())
                .as_object_mut()
                .ok_or_else(twice)?;
        }
        if table.insert(last.to_owned(), value.clone()).is_some() {
            return Err(twice());
        }
    }
    Ok(settings)
}

pub(super) fn assignment(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, such as max_messages=1000")?;
    if key.split('.').count() > MAX_KEY_PARTS {
        return Err(format!("no key has more than {MAX_KEY_PARTS} parts; write one such as sizing.rate"));
    }
    let value = match value.trim() {
        "" => Value::Null,
        value => match value.parse::<toml::Value>() {
            Ok(toml::Value::Datetime(_)) => value.into(),
            Ok(toml::Value::Float(float)) if !float.is_finite() => value.into(),
            Ok(value) => serde_json::to_value(value).map_err(|error| error.to_string())?,
            Err(error) if value.starts_with(['[', '{', '"', '\'']) => {
                return Err(format!("this is not TOML: {}", error.message()));
            }
            Err(_) => value.into(),
        },
    };
    Ok((key.trim().to_owned(), value))
}

/// The same form, a line for each key.
pub(super) fn lines(prefix: &str, settings: &Settings) -> Vec<String> {
    let each = settings.iter().flat_map(|(key, value)| match value {
        Value::Object(inner) => lines(&format!("{prefix}{key}."), inner),
        value => vec![format!(
            "{prefix}{key} = {}",
            toml::Value::try_from(value).map_or(value.to_string(), |own| own.to_string())
        )],
    });
    each.collect()
}
