//! Turns standard input into messages, on a thread of its own so that a refusal is noticed while it waits.

use std::io;

use mq_client::Message;
use mq_protocol::MAX_FRAME_BYTES;
use mq_protocol::json;
use tokio::sync::mpsc;

use super::Job;
use super::lines::Lines;
use crate::failure::Failure;
use crate::flags::MAX_PAYLOAD_BYTES;

const CHUNK_LINES: usize = 256;

/// A line's number and its message.
type Item = Result<(u64, Message), Failure>;

/// Ends after the first failure.
pub(super) struct Input {
    chunks: mpsc::Receiver<Vec<Item>>,
    chunk: std::vec::IntoIter<Item>,
}

impl Input {
    pub(super) fn start(job: &Job) -> Result<Self, Failure> {
        let (sender, chunks) = mpsc::channel(1);
        let reading =
            Reading { template: job.template(), jsonl: job.flags.jsonl, needs_topic: job.is_to_topics() };
        std::thread::Builder::new().spawn(move || read(&reading, &sender)).map_err(Failure::System)?;
        Ok(Self { chunks, chunk: Vec::new().into_iter() })
    }

    /// Cancel-safe.
    pub(super) async fn next(&mut self) -> Option<Item> {
        while self.chunk.len() == 0 {
            self.chunk = self.chunks.recv().await?.into_iter();
        }
        self.chunk.next()
    }
}

/// How a line becomes a message.
struct Reading {
    template: Message,
    jsonl: bool,
    needs_topic: bool,
}

fn read(reading: &Reading, sender: &mpsc::Sender<Vec<Item>>) {
    // JSON takes more room than the payload that it spells out.
    let mut lines =
        Lines::new(io::stdin(), if reading.jsonl { MAX_FRAME_BYTES as usize } else { MAX_PAYLOAD_BYTES });
    let mut chunk = Vec::new();
    loop {
        let Some(line) = lines.read().transpose() else { return };
        chunk.extend(line.and_then(|(number, bytes)| parse(number, bytes, reading)).transpose());
        let failed = matches!(chunk.last(), Some(Err(_)));
        let is_due = failed || chunk.len() == CHUNK_LINES || !lines.has_line_ready();
        if (is_due && sender.blocking_send(std::mem::take(&mut chunk)).is_err()) || failed {
            return;
        }
    }
}

/// An empty line is an empty message, but no JSON.
fn parse(line: u64, bytes: Vec<u8>, reading: &Reading) -> Result<Option<(u64, Message)>, Failure> {
    let Reading { template, jsonl, needs_topic } = reading;
    if !jsonl {
        let mut message = template.clone();
        message.payload = bytes.into();
        return Ok(Some((line, message)));
    }
    if bytes.trim_ascii().is_empty() {
        return Ok(None);
    }
    let message =
        json::read(&bytes, template).map_err(|error| Failure::BadLine { line, cause: error.to_string() })?;
    if *needs_topic && message.topic.is_none() {
        let cause = r#"it has no topic; add "topic": "...", or give `mq pub` a TOPIC"#.into();
        return Err(Failure::BadLine { line, cause });
    }
    Ok(Some((line, message)))
}
