//! The worker's side of a call: it times the function, and reports.

use std::hint::black_box;
use std::time::Duration;

use super::protocol::{
    Summary, PANICKED, RETURNED, SETUP_BEGAN, SETUP_ENDED, TORN_DOWN, UNDELIVERED,
};
use crate::process::{
    catch, with_stack_for_call, Codec, Encoder, Link, Message, MessageError, RunClock, Wire,
};

pub(super) type TimedBody<I, R> = fn(I, &mut Stopwatch<'_>) -> R;

/// Times a function, and sends its result before the function's arguments and set-up are dropped.
#[doc(hidden)]
#[derive(Debug)]
pub struct Stopwatch<'a> {
    /// `None` in inline mode.
    link: Option<&'a Link>,
    clock: RunClock,
    /// Whether something is left to drop that may take long, or may panic.
    has_teardown: bool,
    /// How the sending of the result went, once it has been tried.
    delivery: Option<Result<(), MessageError>>,
    pub(super) elapsed: Duration,
}

impl<'a> Stopwatch<'a> {
    pub(super) fn new(link: Option<&'a Link>, has_teardown: bool) -> Self {
        Self {
            link,
            clock: RunClock::start(),
            has_teardown,
            delivery: None,
            elapsed: Duration::ZERO,
        }
    }

    /// Runs a function that has no `setup` block. It must call [`Self::stop_after`].
    pub fn start<R>(&mut self, function: impl FnOnce(&mut Self) -> R) -> R {
        self.clock = RunClock::start();
        // `black_box` keeps the optimiser from moving the work to before the clock's start.
        black_box(function)(self)
    }

    pub fn begin_setup(&mut self) {
        self.has_teardown = true;
        self.report(SETUP_BEGAN);
    }

    /// Runs the part of a function that follows its `setup` block.
    pub fn time<O: Wire, E: Wire>(&mut self, body: impl FnOnce() -> Result<O, E>) -> Result<O, E> {
        if let Some(link) = self.link {
            link.report_urgently(SETUP_ENDED);
        }
        self.start(|this| this.stop_after(body))
    }

    /// Runs a function's body, and delivers its result.
    #[inline(always)]
    pub fn stop_after<O: Wire, E: Wire>(
        &mut self,
        body: impl FnOnce() -> Result<O, E>,
    ) -> Result<O, E> {
        let unwinding = PauseOnUnwind(self.link.filter(|_| self.has_teardown));
        let result = body();
        // `black_box` keeps the optimiser from moving the work to after the clock's stop.
        self.stop(black_box(&result));
        std::mem::forget(unwinding);
        result
    }

    #[inline(never)]
    fn stop<O: Wire, E: Wire>(&mut self, result: &Result<O, E>) {
        let times = self.clock.read();
        self.elapsed = times.0;
        self.deliver(result, times);
    }

    fn deliver<O: Wire, E: Wire>(
        &mut self,
        result: &Result<O, E>,
        (elapsed, running): (Duration, Duration),
    ) {
        let Some(link) = self.link else { return };
        self.has_teardown |= result.is_slow_to_drop();
        let summary = Summary {
            elapsed,
            running,
            is_error: result.is_err(),
            has_teardown: self.has_teardown,
        };
        let delivery = Encoder::of(RETURNED).and_then(|mut report| {
            report.put(&summary)?;
            report.put_within(result, link.message_limit())?;
            link.send(&report, &[])
        });
        if delivery.is_err() {
            self.report(SETUP_BEGAN);
        }
        self.delivery = Some(delivery);
    }

    fn report(&self, tag: &u8) {
        if let Some(link) = self.link {
            link.report(tag, &());
        }
    }
}

/// Stops the call's deadline when a panic begins to drop the function's arguments and set-up.
struct PauseOnUnwind<'a>(Option<&'a Link>);

impl Drop for PauseOnUnwind<'_> {
    fn drop(&mut self) {
        if let Some(link) = self.0 {
            link.report(SETUP_BEGAN, &());
        }
    }
}

/// In the worker: runs `body` on a request, and reports how it went.
#[doc(hidden)]
pub fn answer<I: Wire, O: Wire, E: Wire>(
    link: &mut Link,
    request: Message,
    body: TimedBody<I, Result<O, E>>,
) {
    let mut stopwatch = Stopwatch::new(Some(link), false);
    let attempt = with_stack_for_call::<(I, O, E), _>(|| {
        catch(|| {
            let input: I = request.body.finish()?;
            stopwatch.has_teardown = input.is_slow_to_drop();
            let result = body(input, &mut stopwatch);
            if stopwatch.delivery.is_none() {
                // The `setup` block returned early.
                stopwatch.deliver(&result, Default::default());
            }
            let delivery = stopwatch.delivery.take().unwrap_or(Ok(()));
            let hides_depth =
                || catch(|| result.is_too_deep_to_drop(link.message_limit())).unwrap_or(false);
            if (delivery.as_ref()).is_err_and(|error| error.is_too_deep() || hides_depth()) {
                // Its destructor recurses as deep as the value goes, and could overflow any stack.
                std::mem::forget(result);
            } else {
                // The result has been sent, and a panic in its destructor does not change it.
                let _ = catch(|| drop(result));
            }
            delivery
        })
    });
    match attempt {
        Ok(Ok(())) if stopwatch.has_teardown => link.report(TORN_DOWN, &()),
        Ok(Ok(())) => {}
        Ok(Err(error)) => link.report(UNDELIVERED, &error),
        Err(panic) => link.report(PANICKED, &panic),
    }
}
