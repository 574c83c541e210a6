//! The Debian package, unpacked outside the project.

use std::process::Stdio;

use mq_tests::{program, soon};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

const README: &str = include_str!("../../../../README.md");

#[tokio::test]
#[ignore = "it needs dpkg-deb"]
async fn the_packaged_programs_and_configuration_take_the_first_steps_of_the_readme() {
    let folder = tempfile::tempdir().unwrap();
    let (root, programs) = (folder.path(), program("mq").parent().unwrap().to_owned());
    let shell = |script: &str| {
        let mut command = Command::new("bash");
        command.args(["-euo", "pipefail", "-c", script]).current_dir(root).kill_on_drop(true);
        command.env("PATH", format!("{}/usr/bin:/usr/bin:/bin", root.display()));
        command
    };
    let build = format!(
        "dpkg-deb --extract \"$('{}/../packaging/deb' '{}' .)\" .",
        env!("CARGO_MANIFEST_DIR"),
        programs.display()
    );
    assert!(soon(shell(&build).status()).await.unwrap().success());
    for file in [
        "lib/systemd/system/weirmq.service",
        "usr/share/man/man1/mq-queue-purge.1.gz",
        "usr/share/man/man1/mq-size.1.gz",
    ] {
        assert!(root.join(file).exists(), "{file}");
    }

    let start = "exec mq-broker --json --config etc/weirmq/broker.toml --data-dir data --listen 127.0.0.1:0 --http 127.0.0.1:0";
    let mut broker = shell(start).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let ready =
        soon(BufReader::new(broker.stdout.take().unwrap()).lines().next_line()).await.unwrap().unwrap();
    let ready: serde_json::Value = serde_json::from_str(&ready).unwrap();
    let steps = README
        .split_once("\nmq-broker &")
        .unwrap()
        .1
        .split_once('\n')
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    let output =
        soon(shell(steps).env("MQ_SERVER", ready["native"].as_str().unwrap()).output()).await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && printed.contains("lane 3, class 2\n") && printed.contains("go to depot\n"),
        "{output:?}"
    );
}
