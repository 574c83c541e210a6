//! Carries answers to those who wait for them, without a channel for each message.
//!
//! A stream is answered in order, so answers are kept as runs on pages that neighbours share. A page lives
//! for as long as it has unanswered entries, or somebody holds one.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use mq_protocol::Receipt;

use crate::Result;
use crate::sync::lock;

const PAGE_ENTRIES: u64 = 128;

#[derive(Debug, Default)]
struct Page {
    /// Each answer, and the number just past the last entry that it covers.
    runs: Vec<(u64, Result<Receipt>)>,
    waiting: Vec<(u64, Waker)>,
}

impl Page {
    fn answer(&self, number: u64) -> Option<Result<Receipt>> {
        self.runs.iter().find(|(end, _)| number < *end).map(|(_, answer)| answer.clone())
    }
}

/// The place where one message's answer will be.
#[derive(Debug)]
pub(crate) struct Entry {
    page: Arc<Mutex<Page>>,
    number: u64,
}

impl Entry {
    pub(crate) fn peek(&self) -> Option<Result<Receipt>> {
        lock(&self.page).answer(self.number)
    }

    pub(crate) fn poll(&self, context: &mut Context<'_>) -> Poll<Result<Receipt>> {
        let mut page = lock(&self.page);
        if let Some(answer) = page.answer(self.number) {
            return Poll::Ready(answer);
        }
        match page.waiting.iter_mut().find(|(number, _)| *number == self.number) {
            Some((_, waker)) => waker.clone_from(context.waker()),
            None => page.waiting.push((self.number, context.waker().clone())),
        }
        Poll::Pending
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// Starts at the page of entry `answered`.
    pages: VecDeque<Arc<Mutex<Page>>>,
    entered: u64,
    answered: u64,
}

impl Ledger {
    pub(super) fn entered(&self) -> u64 {
        self.entered
    }

    pub(super) fn answered(&self) -> u64 {
        self.answered
    }

    pub(super) fn enter(&mut self) -> Entry {
        let number = self.entered;
        self.entered += 1;
        if number.is_multiple_of(PAGE_ENTRIES) {
            self.pages.push_back(Arc::default());
        }
        Entry { page: Arc::clone(&self.pages[self.pages.len() - 1]), number }
    }

    /// Gives the oldest unanswered entries one answer.
    pub(super) fn answer(&mut self, count: u64, answer: &Result<Receipt>) {
        let end = self.answered + count;
        while self.answered < end {
            let page_end = (self.answered / PAGE_ENTRIES + 1) * PAGE_ENTRIES;
            self.answered = end.min(page_end);
            let mut page = lock(&self.pages[0]);
            match (page.runs.last_mut(), answer) {
                (Some((last_end, Ok(last))), Ok(receipt)) if last == receipt => *last_end = self.answered,
                _ => page.runs.push((self.answered, answer.clone())),
            }
            let due: Vec<_> = page.waiting.extract_if(.., |(number, _)| *number < end).collect();
            drop(page);
            due.into_iter().for_each(|(_, waker)| waker.wake());
            if self.answered == page_end {
                self.pages.pop_front();
            }
        }
    }
}
