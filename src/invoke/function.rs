//! A timed function, as its caller sees it.

use std::time::Duration;

use super::error::{CallError, CallFailure};
use super::protocol::Returned;
use super::serve::{Stopwatch, TimedBody};
use crate::process::{
    catch, with_stack_for, with_stack_for_call, Declaration, Decoder, Encoder, MessageError, Wire,
    WorkerProcess,
};

/// A function declared with [`timed_fn!`](crate::timed_fn), from `I` to `Result<O, E>`.
///
/// Functions of one signature can share a list:
///
/// ```
/// use forkpool::invoke::TimedFn;
///
/// forkpool::timed_fn! {
///     fn shift(x: u32) -> Result<u32, String> { Ok(x << 1) }
///     fn add(x: u32) -> Result<u32, String> { Ok(x + x) }
/// }
/// let variants: [TimedFn<u32, u32, String>; 2] = [shift, add];
/// ```
// The macro makes a `fn`, and not a `const`, so that a variable may have the same name.
pub type TimedFn<I, O, E> = fn() -> Declared<I, Result<O, E>>;

/// What a successful call gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply<T> {
    /// The function's value.
    pub value: T,
    /// The function's own time, measured in the worker. It leaves out the worker's start, the
    /// set-up step, and the travel of the argument and the value.
    pub elapsed: Duration,
}

/// How a call ended. It is boxed on its way out, since a value may be large and each move may copy it.
pub(super) type Outcome<O, E> = Box<Result<Reply<O>, CallError<E>>>;

/// What the name of a timed function leads to.
#[doc(hidden)]
#[derive(Debug)]
pub struct Declared<I, R> {
    declaration: &'static Declaration,
    body: TimedBody<I, R>,
}

impl<I, R> Declared<I, R> {
    pub fn new(declaration: &'static Declaration, body: TimedBody<I, R>) -> Self {
        Self { declaration, body }
    }
}

impl<I: Wire, O: Wire, E: Wire> Declared<I, Result<O, E>> {
    pub(super) fn request<'a>(
        &self,
        input: &'a I,
        limit: usize,
    ) -> Result<Encoder<'a>, MessageError> {
        let mut request = WorkerProcess::request(self.declaration);
        request.put_within(input, limit)?;
        Ok(request)
    }

    /// Runs the function here, on a copy of `input`.
    pub(super) fn run_inline(&self, input: &I) -> Outcome<O, E> {
        let run = || {
            let input =
                Encoder::of(input).and_then(|encoder| Decoder::new(encoder.try_to_vec()?).finish());
            let input = input.map_err(CallError::Message)?;
            let mut stopwatch = Stopwatch::new(None, false);
            let result =
                catch(|| (self.body)(input, &mut stopwatch)).map_err(CallError::panicked)?;
            reply(result, stopwatch.elapsed)
        };
        with_stack_for_call::<(I, O, E), _>(|| Box::new(run()))
    }
}

fn reply<O, E>(result: Result<O, E>, elapsed: Duration) -> Result<Reply<O>, CallError<E>> {
    result
        .map(|value| Reply { value, elapsed })
        .map_err(CallError::Failed)
}

/// Gives a worker's answer its types.
pub(super) fn decode<O: Wire, E: Wire>(answer: Result<Returned, CallFailure>) -> Outcome<O, E> {
    with_stack_for::<(O, E), _>(|| {
        Box::new(answer.map_err(CallFailure::widen).and_then(|returned| {
            let result = returned.result.finish().map_err(CallError::Message)?;
            reply(result, returned.summary.elapsed)
        }))
    })
}
