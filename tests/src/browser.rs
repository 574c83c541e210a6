//! Headless Chromium, through ChromeDriver.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::{Http, soon};

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const PAUSE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);

/// One window. The browser ends when this is dropped.
pub struct Browser {
    driver: Child,
    http: Http,
    session: String,
    folder: TempDir,
}

impl Browser {
    /// Starts the `chromedriver` that is on the path.
    pub async fn start() -> Self {
        let (mut command, folder) = (Command::new("chromedriver"), tempfile::tempdir().expect("a folder"));
        command
            .arg("--port=0")
            .env("TMPDIR", folder.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0);
        let mut driver = command.spawn().expect("chromedriver is installed");
        let mut lines = BufReader::new(driver.stdout.as_mut().expect("a pipe")).lines();
        let port: u16 = loop {
            let line = soon(lines.next_line()).await.expect("text").expect("chromedriver starts");
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').parse().expect("a port");
            }
        };
        let mut browser =
            Self { driver, http: Http::new(([127, 0, 0, 1], port).into()), session: String::new(), folder };
        // Chromium will not start as root with its sandbox.
        let flags: Vec<_> = FLAGS.into_iter().chain(geteuid().is_root().then_some("--no-sandbox")).collect();
        let options =
            json!({ "args": flags, "prefs": { "download.default_directory": browser.folder.path() } });
        let wishes = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let session = browser.command("", json!({ "capabilities": { "alwaysMatch": wishes } })).await;
        browser.session = format!("/{}", session["sessionId"].as_str().expect("a session"));
        browser.set_screen(1440, 900, "light").await;
        browser
    }

    async fn command(&self, path: &str, body: Value) -> Value {
        let reply = self.http.send(&format!("POST /session{}{path}", self.session), body.to_string()).await;
        assert_eq!(reply.status, 200, "{path} {body}: {}", reply.text());
        reply.json()["value"].take()
    }

    async fn devtools(&self, method: &str, parameters: Value) -> Value {
        self.command("/goog/cdp/execute", json!({ "cmd": method, "params": parameters })).await
    }

    /// Goes to a page.
    pub async fn open(&self, url: &str) {
        self.command("/url", json!({ "url": url })).await;
    }

    /// Sets the size of the window, and whether the system is `light` or `dark`.
    pub async fn set_screen(&self, width: u32, height: u32, scheme: &str) {
        let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", size).await;
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        )
        .await;
    }

    /// The value of a JavaScript expression.
    pub async fn value(&self, expression: &str) -> Value {
        self.command("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).await
    }

    /// Waits until an expression is true.
    pub async fn until(&self, expression: &str) {
        let started = std::time::Instant::now();
        while self.value(&format!("Boolean({expression})")).await != true {
            assert!(
                started.elapsed() < PATIENCE,
                "never {expression}:\n{}\n{:?}",
                self.text("body").await,
                self.complaints().await
            );
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Waits until some element that a selector finds shows this text.
    pub async fn until_shown(&self, selector: &str, text: &str) {
        let found = format!("[...document.querySelectorAll({})]", json!(selector));
        self.until(&format!(
            "{found}.some(one => one.checkVisibility() && one.innerText.includes({}))",
            json!(text)
        ))
        .await;
    }

    /// The text of the first element that a selector finds.
    pub async fn text(&self, selector: &str) -> String {
        let text = self.value(&format!("document.querySelector({})?.innerText", json!(selector))).await;
        text.as_str().unwrap_or_default().to_owned()
    }

    /// Presses each key in turn. `\t` is Tab, and `\n` Enter.
    pub async fn press(&self, keys: &str) {
        let keys = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let strokes: Vec<_> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })))
            .collect();
        self.command("/actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes }] }))
            .await;
    }

    /// Presses Tab until the focus is on the control that has this text or name.
    pub async fn tab_to(&self, label: &str) {
        let is_there = format!(
            "[document.activeElement.innerText, document.activeElement.name].includes({})",
            json!(label)
        );
        for _ in 0..200 {
            if self.value(&is_there).await == true {
                return;
            }
            self.press("\t").await;
        }
        panic!("the keyboard cannot reach {label}:\n{}", self.text("body").await);
    }

    /// Uses a link or a button, by the keyboard alone.
    pub async fn choose(&self, label: &str) {
        self.until_shown("a, button", label).await;
        self.tab_to(label).await;
        self.press("\n").await;
    }

    /// The text of a downloaded file, once it is there.
    pub async fn download(&self, name: &str) -> String {
        let file: PathBuf = self.folder.path().join(name);
        let arrival = async {
            loop {
                match fs::read_to_string(&file) {
                    Ok(text) if !text.is_empty() => return text,
                    _ => tokio::time::sleep(PAUSE).await,
                }
            }
        };
        soon(arrival).await
    }

    /// The errors of the page since this was last asked.
    pub async fn complaints(&self) -> Vec<String> {
        let entries = self.command("/se/log", json!({ "type": "browser" })).await;
        entries.as_array().into_iter().flatten().map(|entry| entry["message"].to_string()).collect()
    }

    /// Saves a picture of the whole page, if `MQ_SCREENSHOTS` names a folder.
    pub async fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("MQ_SCREENSHOTS") else { return };
        let size = self.value("({ x: 0, y: 0, scale: 1, width: innerWidth, height: document.documentElement.scrollHeight })").await;
        let picture = self
            .devtools("Page.captureScreenshot", json!({ "captureBeyondViewport": true, "clip": size }))
            .await;
        let bytes = STANDARD.decode(picture["data"].as_str().expect("a picture")).expect("base64");
        fs::write(Path::new(&folder).join(format!("{name}.png")), bytes).expect("the folder is writable");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(group) = self.driver.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
