//! Runs `nats-server`, and loads JetStream over its text protocol with batched writes.

use std::fs;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use mq_tests::{number_of, numbered};
use tempfile::TempDir;

use crate::{PAYLOAD_BYTES, Result};

const PATIENCE: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 128 << 10;

pub(crate) fn version() -> Result<String> {
    let output = Command::new("nats-server").arg("--version").output();
    let output = output.map_err(|error| {
        format!("cannot run nats-server: {error}; install it, as with `apt-get install nats-server`")
    })?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Messages a second through a fresh server's stream of this storage, `memory` or `file`.
pub(crate) fn rate(storage: &str, count: u64, window: u64) -> Result<f64> {
    let server = Server::start()?;
    let (mut publisher, mut consumer) =
        (Link::open(server.address, "receipts")?, Link::open(server.address, "deliveries")?);
    publisher.request(
        "STREAM.CREATE.bench",
        &format!(r#"{{"name":"bench","subjects":["bench"],"storage":"{storage}"}}"#),
    )?;
    let config = format!(
        r#"{{"durable_name":"c","deliver_subject":"deliveries","ack_policy":"explicit","max_ack_pending":{window}}}"#
    );
    publisher.request(
        "CONSUMER.DURABLE.CREATE.bench.c",
        &format!(r#"{{"stream_name":"bench","config":{config}}}"#),
    )?;

    let started = Instant::now();
    let publishing = thread::spawn(move || publisher.publish_all(count, window));
    consumer.consume_all(count)?;
    publishing.join().map_err(|_| "the publisher panicked")??;
    Ok(count as f64 / started.elapsed().as_secs_f64())
}

struct Server {
    child: Child,
    address: SocketAddr,
    _folder: TempDir,
}

impl Server {
    fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut command = Command::new("nats-server");
        command.args(["--jetstream", "--addr", "127.0.0.1", "--port", "-1"]).stderr(Stdio::null());
        let child = command
            .arg("--store_dir")
            .arg(folder.path())
            .arg("--ports_file_dir")
            .arg(folder.path())
            .spawn()?;
        let ports = folder.path().join(format!("nats-server_{}.ports", child.id()));
        let mut server = Self { child, address: ([127, 0, 0, 1], 0).into(), _folder: folder };
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            let listed: serde_json::Value =
                serde_json::from_slice(&fs::read(&ports).unwrap_or_default()).unwrap_or_default();
            if let Some(port) =
                listed["nats"][0].as_str().and_then(|url| url.rsplit(':').next()?.parse().ok())
            {
                server.address.set_port(port);
                return Ok(server);
            }
            thread::sleep(Duration::from_millis(20));
        }
        Err("nats-server did not start".into())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// A connection that is subscribed to one subject.
struct Link {
    reader: BufReader<TcpStream>,
    writer: BufWriter<TcpStream>,
    line: String,
    body: Vec<u8>,
}

impl Link {
    fn open(address: SocketAddr, subject: &str) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, socket.try_clone()?);
        write!(writer, "CONNECT {{\"verbose\":false}}\r\nSUB {subject} 1\r\n")?;
        writer.flush()?;
        Ok(Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, socket),
            writer,
            line: String::new(),
            body: Vec::new(),
        })
    }

    /// Reads the next message into `line` and `body`. What was written goes out before any wait.
    fn receive(&mut self) -> Result<()> {
        loop {
            if !self.has_whole_message() {
                self.writer.flush()?;
            }
            self.line.clear();
            self.reader.read_line(&mut self.line)?;
            match self.line.split_ascii_whitespace().next() {
                Some("MSG") => break,
                Some("PING") => self.writer.write_all(b"PONG\r\n")?,
                Some("INFO" | "PONG") => {}
                _ => return Err(format!("nats-server said {:?}", self.line).into()),
            }
        }
        let length: usize = self.line.split_ascii_whitespace().next_back().unwrap_or_default().parse()?;
        self.body.resize(length + 2, 0);
        self.reader.read_exact(&mut self.body)?;
        self.body.truncate(length);
        Ok(())
    }

    fn has_whole_message(&self) -> bool {
        let buffer = self.reader.buffer();
        buffer.starts_with(b"MSG") && (buffer.len() > 2 * PAYLOAD_BYTES || buffer.ends_with(b"}\r\n"))
    }

    fn receipt(&mut self) -> Result<()> {
        self.receive()?;
        match str::from_utf8(&self.body)? {
            refusal if refusal.contains("\"error\"") => Err(format!("JetStream refused: {refusal}").into()),
            _ => Ok(()),
        }
    }

    fn request(&mut self, api: &str, body: &str) -> Result<()> {
        write!(self.writer, "PUB $JS.API.{api} receipts {}\r\n{body}\r\n", body.len())?;
        self.receipt()
    }

    fn publish_all(&mut self, count: u64, window: u64) -> Result<()> {
        let head = format!("PUB bench receipts {PAYLOAD_BYTES}\r\n");
        let mut sent = 0;
        for answered in 0..count {
            while sent < count.min(answered + window) {
                for part in [head.as_bytes(), &numbered(sent, PAYLOAD_BYTES).payload, b"\r\n"] {
                    self.writer.write_all(part)?;
                }
                sent += 1;
            }
            self.receipt()?;
        }
        Ok(())
    }

    fn consume_all(&mut self, count: u64) -> Result<()> {
        for due in 0..count {
            self.receive()?;
            if number_of(&self.body) != due {
                return Err(format!("JetStream did not deliver message {due} in its turn").into());
            }
            // MSG <subject> <subscription> <where to acknowledge> <length>
            let ack = self.line.split_ascii_whitespace().nth(3).unwrap_or_default();
            write!(self.writer, "PUB {ack} 0\r\n\r\n")?;
        }
        Ok(self.writer.flush()?)
    }
}
