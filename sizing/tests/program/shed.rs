use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::{assert_mentions, complaint, mq_size, printed};

fn example(name: &str) -> Command {
    let mut command = mq_size();
    command.arg("shed").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/networks").join(name));
    command
}

fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&printed(command.arg("--json"))).unwrap()
}

/// The text printed for an example with each `(old, new)` replaced.
#[track_caller]
fn changed(name: &str, changes: &[(&str, &str)]) -> String {
    let mut text = std::fs::read_to_string(example(name).get_args().last().unwrap()).unwrap();
    for (old, new) in changes {
        assert_mentions(&text, &[old]);
        text = text.replace(old, new);
    }
    planned(text)
}

#[track_caller]
fn planned(contents: impl AsRef<[u8]>) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    printed(mq_size().args(["shed", "-"]).stdin(file.reopen().unwrap()))
}

#[track_caller]
fn assert_figure(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 5e-6, "{value} is not {expected}");
}

#[test]
fn tolls_all_arrive_while_speeds_under_25_give_way() {
    let phrases = [
        "load          = 3.4, or 170% of capacity",
        "Drop 20% at input radar.",
        "tolls: lossless",
        "speeds: keeping speed ≥ 25, dropping 20%",
        "map: keeping type in ('alarm', 'fix'), dropping 70%",
        "speeds: 60% delivered is worth 88.24%",
        "Road map: share delivered against servers saved",
        "Loss tolerance: utility against share delivered",
        "● speeds   ○ map",
    ];
    assert_mentions(&printed(&mut example("toll.toml")), &phrases);
    let report = json_of(&mut example("toll.toml"));
    assert_eq!(report["outputs"][1]["keeping"], "speed ≥ 25");
    assert!(report["road_map"].as_array().unwrap().iter().all(|entry| entry["delivered"]["tolls"] == 1.0));
}

#[test]
fn a_smaller_budget_keeps_speeds_from_75_and_then_cannot_be_met() {
    let with_capacity =
        |capacity| changed("toll.toml", &[("servers = 2", capacity), ("headroom = 0.9", "headroom = 1")]);
    assert_mentions(&with_capacity("servers = 0.8"), &["speeds: keeping speed ≥ 75, dropping 70%"]);
    assert_mentions(
        &with_capacity("servers = 0.3"),
        &["cannot be met", "needs 0.4 servers", "map: keeping nothing"],
    );
    assert_mentions(&with_capacity("servers = 4"), &["Nothing is shed", "map: keeping everything"]);
}

#[test]
fn the_split_example_loses_0_55() {
    let report = json_of(&mut example("split.toml"));
    let (plan, road_map) = (&report["plan"], &report["road_map"]);
    for (value, expected) in [
        (&report["load"], 5.0),
        (&report["budget"], 3.0),
        (&plan["loss"], 0.55),
        (&plan["drops"][0]["kept"], 0.75),
        (&plan["drops"][1]["kept"], 2.0 / 3.0),
        (&road_map[1]["loss"], 0.4),
        (&road_map[2]["saved"], 2.5),
    ] {
        assert_figure(value, expected);
    }
    assert_eq!(road_map[1]["drops"], json!([{ "after": "clean", "before": "model", "kept": 0.5 }]));
    assert_mentions(
        &printed(&mut example("split.toml")),
        &["loss          = 0.55", "Drop 33.33% between clean and model."],
    );
}

#[test]
fn the_accuracy_example_has_an_error_of_0_03223() {
    let report = json_of(&mut example("accuracy.toml"));
    for part in [&report["plan"], &report["outputs"][0], &report["outputs"][1]] {
        assert_figure(&part["relative_error"], 0.03223);
    }
    assert_mentions(&printed(&mut example("accuracy.toml")), &["error         = 3.223%"]);
}

#[test]
fn the_join_example_admits_exits_first() {
    assert_mentions(
        &printed(&mut example("join.toml")),
        &["Drop 50% at input entries.", "output rate   = 140/s"],
    );
}

#[test]
fn a_standing_queue_and_the_cost_of_a_drop_are_counted() {
    let top = "servers = 1\nmelt_time = \"10s\"\ndrop_cost = \"0.2ms\"";
    let text = changed("join.toml", &[("servers = 1", top), ("rate = 400", "rate = 400\nqueued = 1000")]);
    assert_mentions(
        &text,
        &["(400/s + 1000 queued / 10s) × 2ms = 1", "Drop 70% at input entries.", "with 200us"],
    );
}

#[test]
fn a_drop_by_value_that_another_output_shares_is_pointed_out() {
    let text = changed(
        "toll.toml",
        &[("[inputs.fleet]", "[outputs.log]\nfrom = \"check\"\nimportance = 0.01\n[inputs.fleet]")],
    );
    assert_mentions(&text, &["warning: the drop at radar serves both speeds and log"]);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "\u{feff}inputs.'é'.rate = 10\r\noperators.b = { from = 'é', cost = '1 s' }\r\n\
                outputs.c.from = 'b'\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(planned(text), planned(utf16));
    assert_mentions(&planned(text), &["Drop 90% at input é."]);
}

#[test]
fn a_wide_network_is_shortened_for_the_terminal() {
    let queue = |n| {
        format!(
            "inputs.i{n}.rate = {n}\noperators.w{n} = {{ from = 'i{n}', cost = '1ms' }}\n\
             outputs.o{n}.from = 'w{n}'\n"
        )
    };
    let text = planned((1..=85).map(queue).collect::<String>());
    assert_mentions(&text, &["24 of 86 entries and 6 of 85 outputs", "(80 more not drawn)"]);
}

#[test]
fn the_plots_are_also_drawn_as_svg() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.svg");
    printed(example("toll.toml").arg("--plot").arg(&path));
    assert_mentions(
        &std::fs::read_to_string(path).unwrap(),
        &["<svg", "Road map", "Loss tolerance", "speeds"],
    );
    assert_mentions(&complaint(example("toll.toml").args(["--plot", "toll.toml"]), 2), &["ends in .svg"]);
    let nowhere = folder.path().join("missing/plan.svg");
    assert_mentions(&complaint(example("toll.toml").arg("--plot").arg(nowhere), 1), &["cannot write"]);
}
