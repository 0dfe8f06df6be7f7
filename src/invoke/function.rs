//! Declaring a timed function, running it, and the reports that it sends to its caller.

use std::time::{Duration, Instant};

use super::error::CallError;
use crate::process::{
    catch, Declaration, Decoder, Encoder, Link, Message, MessageError, Panic, Wire, Worker,
};

/// Declares functions that an [`Invoker`](crate::invoke::Invoker) can run in a worker process.
///
/// A function returns a `Result`. Its arguments, value and error must be
/// [`Wire`](crate::invoke::Wire) types. The caller passes several arguments as a tuple, and none as
/// `()`. The name becomes a [`TimedFn`](crate::invoke::TimedFn), to be passed to an invoker.
///
/// A body may open with a `setup` block, whose variables stay in scope. Its time is not part of
/// [`Reply::elapsed`](crate::invoke::Reply::elapsed), and does not count against the deadline.
///
/// ```
/// use std::time::Duration;
///
/// forkpool::timed_fn! {
///     /// Sums the first `count` multiples of `step`.
///     pub fn sum(count: u64, step: u64) -> Result<u64, String> {
///         setup {
///             let numbers: Vec<u64> = (0..count).map(|i| i * step).collect();
///         }
///         Ok(numbers.iter().sum())
///     }
/// }
///
/// let reply = forkpool::invoke::Invoker::new().call(sum, &(4, 10), Duration::from_secs(10))?;
/// assert_eq!(reply.value, 60);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A type that cannot travel is refused at compile time:
///
/// ```compile_fail,E0277
/// forkpool::timed_fn! {
///     fn open(path: String) -> Result<std::fs::File, String> { Err(path) }
/// }
/// ```
#[macro_export]
macro_rules! timed_fn {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident($($parameters:tt)*) -> $output:ty { $($body:tt)* }
    )*) => {$(
        $crate::__timed_fn! {
            [$(#[$attribute])* $visibility fn $name($($parameters)*) -> $output { $($body)* }]
            [] $($parameters)*
        }
    )*};
}

/// Gives each parameter a name of its own, and then writes the function out.
#[doc(hidden)]
#[macro_export]
macro_rules! __timed_fn {
    ($function:tt [$($done:tt)*] mut $name:ident: $type:ty $(, $($rest:tt)*)?) => {
        $crate::__timed_fn! { $function [$($done)* (argument: $type)] $($($rest)*)? }
    };
    ($function:tt [$($done:tt)*] $pattern:tt: $type:ty $(, $($rest:tt)*)?) => {
        $crate::__timed_fn! { $function [$($done)* (argument: $type)] $($($rest)*)? }
    };
    ($function:tt [$($done:tt)*] $($path:ident)::+ ($($fields:tt)*): $type:ty $(, $($rest:tt)*)?) => {
        $crate::__timed_fn! { $function [$($done)* (argument: $type)] $($($rest)*)? }
    };
    (
        [$(#[$attribute:meta])* $visibility:vis fn $name:ident $parameters:tt -> $output:ty { $($body:tt)* }]
        [$(($argument:ident: $type:ty))*]
    ) => {
        $(#[$attribute])*
        #[allow(unused_parens, clippy::type_complexity)]
        $visibility fn $name() -> $crate::__process::Declared<($($type),*), $output> {
            fn __body(
                ($($argument),*): ($($type),*),
                stopwatch: &mut $crate::__process::Stopwatch<'_>,
            ) -> $output {
                $crate::__timed_fn!(@run stopwatch $name $parameters [$($argument)*] $output { $($body)* })
            }
            let declaration = $crate::__declare!(
                ::core::concat!(::core::module_path!(), "::", ::core::stringify!($name)),
                |link, request| $crate::__process::answer(link, request, __body)
            );
            $crate::__process::Declared::new(declaration, __body)
        }
    };
    (
        @run $stopwatch:ident $name:ident($($parameters:tt)*) [$($argument:ident)*] $output:ty
        { setup { $($setup:tt)* } $($timed:tt)* }
    ) => {{
        fn $name(stopwatch: &mut $crate::__process::Stopwatch<'_>, $($parameters)*) -> $output {
            stopwatch.begin_setup();
            $($setup)*;
            stopwatch.time(|| -> $output { $($timed)* })
        }
        $name($stopwatch, $($argument),*)
    }};
    (@run $stopwatch:ident $name:ident($($parameters:tt)*) [$($argument:ident)*] $output:ty { $($body:tt)* }) => {{
        fn $name($($parameters)*) -> $output { $($body)* }
        $stopwatch.time(|| $name($($argument),*))
    }};
}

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

pub(super) type Outcome<O, E> = Result<Reply<O>, CallError<E>>;

type Body<I, R> = fn(I, &mut Stopwatch<'_>) -> R;

/// What the name of a timed function leads to.
#[doc(hidden)]
#[derive(Debug)]
pub struct Declared<I, R> {
    declaration: &'static Declaration,
    body: Body<I, R>,
}

impl<I, R> Declared<I, R> {
    pub fn new(declaration: &'static Declaration, body: Body<I, R>) -> Self {
        Self { declaration, body }
    }
}

impl<I: Wire, O: Wire, E: Wire> Declared<I, Result<O, E>> {
    pub(super) fn request<'a>(
        &self,
        input: &'a I,
        limit: usize,
    ) -> Result<Encoder<'a>, MessageError> {
        with_value(Worker::request(self.declaration), input, limit)
    }

    /// Runs the function here, on a copy of `input`.
    pub(super) fn run_inline(&self, input: &I) -> Outcome<O, E> {
        let input = Encoder::of(input).and_then(|encoder| encoder.to_decoder().finish());
        let input = input.map_err(CallError::Message)?;
        let mut stopwatch = Stopwatch {
            link: None,
            elapsed: Duration::ZERO,
        };
        let result = catch(|| (self.body)(input, &mut stopwatch)).map_err(CallError::panicked)?;
        outcome(result, stopwatch.elapsed)
    }
}

/// Adds the user's `value` to a message, unless it is over `limit`.
fn with_value<'a>(
    mut message: Encoder<'a>,
    value: &'a impl Wire,
    limit: usize,
) -> Result<Encoder<'a>, MessageError> {
    let envelope = message.len();
    message.put(value)?;
    MessageError::check_size(message.len() - envelope, limit)?;
    Ok(message)
}

fn outcome<O, E>(result: Result<O, E>, elapsed: Duration) -> Outcome<O, E> {
    result
        .map(|value| Reply { value, elapsed })
        .map_err(CallError::Failed)
}

/// Times a function, and tells the caller when its deadline is not to run.
#[doc(hidden)]
#[derive(Debug)]
pub struct Stopwatch<'a> {
    /// `None` in inline mode.
    link: Option<(&'a Link, bool)>,
    elapsed: Duration,
}

impl Stopwatch<'_> {
    pub fn begin_setup(&mut self) {
        if let Some((link, has_setup)) = &mut self.link {
            *has_setup = true;
            send(link, SETUP_BEGAN, &());
        }
    }

    pub fn time<R>(&mut self, function: impl FnOnce() -> R) -> R {
        if let Some((link, true)) = self.link {
            send(link, SETUP_ENDED, &());
        }
        // `black_box` keeps the optimiser from moving the work out from between the two readings.
        let started = Instant::now();
        let result = std::hint::black_box(std::hint::black_box(function)());
        self.elapsed = started.elapsed();
        result
    }
}

// The first byte of each report.
const SETUP_BEGAN: &u8 = &0;
const SETUP_ENDED: &u8 = &1;
const RETURNED: &u8 = &2;
const PANICKED: &u8 = &3;
const UNDELIVERED: &u8 = &4;

/// Sends one of the library's own reports, all of which fit in a frame's envelope.
fn send(link: &Link, tag: &u8, details: &impl Wire) {
    let mut report = Encoder::default();
    (report.put(tag).and(report.put(details)))
        .and_then(|()| link.send(&report, &[]))
        .expect("a report is small");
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
        Ok(Err(error)) => send(link, UNDELIVERED, &error),
        Err(panic) => send(link, PANICKED, &panic),
    }
}

/// A message from a timed function to its caller.
pub(super) enum Report {
    SetupBegan,
    SetupEnded,
    Returned(Returned),
    Panicked(Panic),
    /// The worker could not read the argument, or could not send the result.
    Undelivered(MessageError),
}

impl Report {
    pub(super) fn read(mut body: Decoder) -> Result<Self, MessageError> {
        Ok(match &body.get()? {
            SETUP_BEGAN => Self::SetupBegan,
            SETUP_ENDED => Self::SetupEnded,
            RETURNED => Self::Returned(Returned {
                elapsed: body.get()?,
                result: body,
            }),
            PANICKED => Self::Panicked(body.finish()?),
            UNDELIVERED => Self::Undelivered(body.finish()?),
            _ => return Err(MessageError::malformed("a report has no kind")),
        })
    }
}

/// A function's result, still encoded.
pub(super) struct Returned {
    pub(super) elapsed: Duration,
    result: Decoder,
}

impl Returned {
    pub(super) fn decode<O: Wire, E: Wire>(self) -> Outcome<O, E> {
        outcome(
            self.result.finish().map_err(CallError::Message)?,
            self.elapsed,
        )
    }
}
