//! Builds the real programs, so that no test can run a stale one.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

static PROGRAMS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    // After `cargo test` or `cargo build --release`, these are already built with the same features.
    let targets: &[&str] =
        if cfg!(debug_assertions) { &["--bins", "--tests"] } else { &["--bins", "--release"] };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--workspace", "--message-format=json-render-diagnostics"]).args(targets);
    // Build scripts that watch these would run again, and again at the next plain build.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let output =
        cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()).output().expect("cargo runs");
    assert!(output.status.success(), "the programs do not build");
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
    let programs = messages.filter(|message| message["profile"]["test"] == false);
    programs.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).collect()
});

/// The path of one of the workspace's programs. `MQ_PROGRAMS` names a folder with another build of them.
pub fn program(name: &str) -> PathBuf {
    if let Some(folder) = std::env::var_os("MQ_PROGRAMS") {
        return std::path::absolute(folder).expect("MQ_PROGRAMS names a folder").join(name);
    }
    PROGRAMS
        .iter()
        .find(|path| path.ends_with(name))
        .unwrap_or_else(|| panic!("there is no program {name}"))
        .clone()
}

/// The path of one of the system's. Debian puts some servers where only root's path leads.
pub fn installed(name: &str) -> PathBuf {
    Some(PathBuf::from("/usr/sbin").join(name)).filter(|path| path.exists()).unwrap_or_else(|| name.into())
}
