//! The worker's side of a call: it times the function, and reports.

use std::time::{Duration, Instant};

use super::protocol::{with_value, PANICKED, RETURNED, SETUP_BEGAN, SETUP_ENDED, UNDELIVERED};
use crate::process::{catch, Encoder, Link, Message, Wire};

pub(super) type Body<I, R> = fn(I, &mut Stopwatch<'_>) -> R;

/// Times a function, and tells the caller when its deadline is not to run.
#[doc(hidden)]
#[derive(Debug)]
pub struct Stopwatch<'a> {
    /// `None` in inline mode.
    link: Option<(&'a Link, bool)>,
    pub(super) elapsed: Duration,
}

impl Stopwatch<'_> {
    pub(super) const INLINE: Self = Self {
        link: None,
        elapsed: Duration::ZERO,
    };

    pub fn begin_setup(&mut self) {
        if let Some((link, has_setup)) = &mut self.link {
            *has_setup = true;
            link.report(SETUP_BEGAN, &());
        }
    }

    pub fn time<R>(&mut self, function: impl FnOnce() -> R) -> R {
        if let Some((link, true)) = self.link {
            link.report(SETUP_ENDED, &());
        }
        // `black_box` keeps the optimiser from moving the work out from between the two readings.
        let started = Instant::now();
        let result = std::hint::black_box(std::hint::black_box(function)());
        self.elapsed = started.elapsed();
        result
    }
}

/// In the worker: runs `body` on a request, and reports how it went.
#[doc(hidden)]
pub fn answer<I: Wire, O: Wire, E: Wire>(
    link: &mut Link,
    request: Message,
    body: Body<I, Result<O, E>>,
) {
    // Kept outside, so that a panic in its destructor cannot bring a second report.
    let mut returned = None;
    let attempt = catch(|| {
        let mut stopwatch = Stopwatch {
            link: Some((link, false)),
            elapsed: Duration::ZERO,
        };
        let result = body(request.body.finish()?, &mut stopwatch);
        let mut report = Encoder::of(RETURNED)?;
        report.put(&stopwatch.elapsed)?;
        link.send(
            &with_value(report, returned.insert(result), link.message_limit())?,
            &[],
        )
    });
    match attempt {
        Ok(Ok(())) => {}
        Ok(Err(error)) => link.report(UNDELIVERED, &error),
        Err(panic) => link.report(PANICKED, &panic),
    }
}
