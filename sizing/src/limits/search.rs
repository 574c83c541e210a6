//! Finds where a numbered series of workloads goes from passing to failing.

use super::{Answer, LimitError, Miss, Step};
use crate::{BufferSize, SizingError, Workload};

pub(super) struct Search<Vary, Judge> {
    /// The workload at a step.
    pub(super) vary: Vary,
    pub(super) judge: Judge,
}

impl<Vary: Fn(u64) -> Workload, Judge: Fn(&BufferSize) -> Option<Miss>> Search<Vary, Judge> {
    /// The highest step that passes, from 0 to `last`. `easiest` puts step 0 into words.
    pub(super) fn highest(&self, last: u64, easiest: &str) -> Result<Answer<u64>, LimitError> {
        let size = (self.vary)(0).size()?;
        if let Some(miss) = (self.judge)(&size) {
            return Err(LimitError::Unreachable { easiest: easiest.into(), miss });
        }
        Ok(match self.probe(last)? {
            Ok(size) => Answer { value: last, size, next: None },
            Err(miss) => self.bisect((0, size), Step { value: last, miss })?,
        })
    }

    /// The lowest step that passes, from `first` to `last`. `easiest` puts the last into words.
    ///
    /// The stride doubles from `first`, since high steps cost the most to size and are seldom needed.
    pub(super) fn lowest(&self, first: u64, last: u64, easiest: &str) -> Result<Answer<u64>, LimitError> {
        let (mut value, mut stride, mut failed) = (first.min(last), 1u64, None);
        loop {
            match (self.probe(value)?, failed) {
                (Ok(size), None) => return Ok(Answer { value, size, next: None }),
                (Ok(size), Some(failed)) => return Ok(self.bisect((value, size), failed)?),
                (Err(miss), _) if value == last => {
                    // The model's own refusal says more than a miss can.
                    if miss == Miss::Unmodelled {
                        (self.vary)(last).size()?;
                    }
                    return Err(LimitError::Unreachable { easiest: easiest.into(), miss });
                }
                (Err(miss), _) => failed = Some(Step { value, miss }),
            }
            value = value.saturating_add(stride).min(last);
            stride = stride.saturating_mul(2);
        }
    }

    fn bisect(
        &self,
        mut passed: (u64, BufferSize),
        mut failed: Step<u64>,
    ) -> Result<Answer<u64>, SizingError> {
        while passed.0.abs_diff(failed.value) > 1 {
            let value = passed.0.midpoint(failed.value);
            match self.probe(value)? {
                Ok(size) => passed = (value, size),
                Err(miss) => failed = Step { value, miss },
            }
        }
        Ok(Answer { value: passed.0, size: passed.1, next: Some(failed) })
    }

    /// Going too far is a miss. Any other error would be the same at every step.
    fn probe(&self, step: u64) -> Result<Result<BufferSize, Miss>, SizingError> {
        match (self.vary)(step).size() {
            Ok(size) => Ok((self.judge)(&size).map_or(Ok(size), Err)),
            Err(SizingError::Overloaded { .. }) => Ok(Err(Miss::Overload)),
            Err(SizingError::OutageTooLong { .. }) => Ok(Err(Miss::Uncountable)),
            Err(SizingError::NoModel { .. }) => Ok(Err(Miss::Unmodelled)),
            Err(error) => Err(error),
        }
    }
}
