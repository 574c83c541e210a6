//! Keeps `docs/configuration.md` in step with the keys that the broker takes.

use std::collections::BTreeSet;

use mq_broker::Config;

const MANUAL: &str = include_str!("../../../docs/configuration.md");

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// Every key within a table, each with whether it is a table itself. The broker lists them when it meets a wrong one.
fn keys_within(prefix: &str) -> Vec<(String, bool)> {
    let listed = |prefix: &str| {
        let error = Config::from_toml(&format!("{prefix}no-such-key = 1")).err()?.to_string();
        Some(
            quoted(error.split_once("unknown key `no-such-key`")?.1)
                .map(|key| format!("{prefix}{key}"))
                .collect::<Vec<_>>(),
        )
    };
    let keys = listed(prefix).or_else(|| listed(&format!("{prefix}NAME."))).unwrap_or_default();
    let with_inner = |key: String| {
        let inner = keys_within(&format!("{key}."));
        [(key, !inner.is_empty())].into_iter().chain(inner)
    };
    keys.into_iter().flat_map(with_inner).collect()
}

/// The first column of each table whose heading begins with `Key`.
fn documented() -> BTreeSet<String> {
    let (mut prefix, mut keys) = (None, BTreeSet::new());
    for line in MANUAL.lines() {
        match line.strip_prefix('|').and_then(|row| row.split('|').next()) {
            None => prefix = None,
            Some(cell) if cell.starts_with(" Key") => {
                let table = quoted(cell)
                    .next()
                    .map(|table| table.trim_matches(['[', ']']).replace("\"HOST:PORT\"", "NAME"));
                prefix = Some(table.map_or(String::new(), |table| table + "."));
            }
            Some(cell) => keys.extend(
                prefix.iter().flat_map(|prefix| quoted(cell).map(move |key| format!("{prefix}{key}"))),
            ),
        }
    }
    keys
}

#[test]
fn the_manual_has_every_key_and_no_other() {
    let (taken, documented) = (keys_within(""), documented());
    assert!(taken.len() > 100, "the broker no longer lists its keys: {taken:?}");
    let missing: Vec<_> =
        taken.iter().filter(|(key, is_table)| !is_table && !documented.contains(key)).collect();
    let stale: Vec<_> = documented.iter().filter(|&key| taken.iter().all(|(own, _)| own != key)).collect();
    assert!(missing.is_empty() && stale.is_empty(), "missing: {missing:?}\nnot taken: {stale:?}");
}

#[test]
fn a_list_is_refused_wherever_a_table_belongs() {
    let keys = keys_within("");
    let tables = keys.iter().flat_map(|(key, _)| key.match_indices('.').map(|(end, _)| &key[..end]));
    for table in tables.collect::<BTreeSet<_>>() {
        let error = Config::from_toml(&format!("{table} = []")).expect_err(table);
        assert!(error.key() == Some(table) && error.to_string().contains("type: list"), "{error}");
    }
    for item in ["utility = [[0, 50, 'x', 1]]", "tolerance = [[0.5, 0.8]]"] {
        let error = Config::from_toml(&format!("managers.m.queues.q.shed = {{ policy = 'random', {item} }}"));
        assert!(error.unwrap_err().to_string().contains("a table such as"), "{item}");
    }
}

#[test]
fn the_examples_of_the_manual_are_valid() {
    let pages = [
        MANUAL,
        include_str!("../../../docs/security.md"),
        include_str!("../../../docs/cluster.md"),
        include_str!("../../../README.md"),
    ];
    let examples = pages
        .iter()
        .flat_map(|page| page.split("```toml\n").skip(1))
        .map(|rest| rest.split("```").next().unwrap());
    for example in examples.chain([include_str!("../../../packaging/broker.toml")]) {
        Config::from_toml(example).unwrap_or_else(|error| panic!("{error}\n{example}"));
    }
}

#[test]
fn a_configuration_with_every_key_of_version_1_is_taken() {
    let config = Config::from_toml(include_str!("../../../tests/fixtures/v1/configuration.toml"));
    assert!(config.unwrap_or_else(|error| panic!("{error}")).report().to_string().contains("tolls"));
}
