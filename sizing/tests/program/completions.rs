//! Shell completions, and the examples in the help.

use crate::{assert_mentions, complaint, mq_size, printed};

#[test]
fn every_shell_gets_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "PowerShell"] {
        assert_mentions(&printed(mq_size().args(["completions", shell])), &["max-outage", "service-time"]);
    }
    assert_mentions(&complaint(mq_size().args(["completions", "csh"]), 2), &["bash", "zsh"]);
}

#[test]
fn the_examples_in_the_help_run() {
    for command in ["max-rate", "max-outage", "consumers", "capacity", "network", "shed"] {
        let help = printed(mq_size().args([command, "--help"]));
        let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("    mq-size ")).collect();
        assert!(!examples.is_empty(), "{help}");
        for example in examples {
            printed(
                mq_size().current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).args(example.split(' ')),
            );
        }
    }
}
