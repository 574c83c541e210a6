//! The routes, parameters, JSON fields and metrics that programs are written against.

use std::collections::BTreeSet;
use std::fs;

use mq_tests::Site;
use serde_json::Value;

use super::{fixture, new_fixture};
use crate::operating::HTTP;
use crate::operating::monitoring::metrics;

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A schema's fields and words, with those of its parts.
fn words(schema: &Value) -> Vec<String> {
    let list = |key| schema[key].as_array().into_iter().flatten();
    let parts = ["allOf", "oneOf"].into_iter().flat_map(list).flat_map(words);
    let fields = members(&schema["properties"]).map(|(name, _)| name.clone());
    fields.chain(list("enum").map(Value::to_string)).chain(parts).collect()
}

#[tokio::test]
async fn this_build_has_every_name_of_version_1() {
    let document = Site::start(HTTP).await.http().send("GET /openapi.json", "").await.json();
    let mut names = BTreeSet::new();
    for (path, methods) in members(&document["paths"]) {
        for (method, operation) in members(methods) {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let asked =
                parameters.filter(|one| one["in"] == "query").map(|one| one["name"].as_str().unwrap());
            names.extend(asked.map(|name| format!("{method} {path}?{name}")));
            names.insert(format!("{method} {path}"));
        }
    }
    for (name, schema) in members(&document["components"]["schemas"]) {
        names.extend(words(schema).iter().map(|word| format!("{name}.{word}")));
    }
    names.extend(metrics().await.lines().filter_map(|line| line.strip_prefix("# TYPE ")).map(str::to_owned));
    if let Some(path) = new_fixture("names.txt") {
        fs::write(path, names.iter().map(|name| format!("{name}\n")).collect::<String>()).unwrap();
    }
    let released = fs::read_to_string(fixture("v1/names.txt")).unwrap();
    let missing: Vec<_> = released.lines().filter(|&name| !names.contains(name)).collect();
    assert!(!released.is_empty() && missing.is_empty(), "{missing:?}");
}
