//! The macro that declares timed functions.

/// Declares functions that an [`Invoker`](crate::invoke::Invoker) can run in a worker process.
///
/// A function returns a `Result`. Its arguments, value and error must be
/// [`Wire`](crate::invoke::Wire) types. The caller passes several arguments as a tuple, and none as
/// `()`. The name becomes a [`TimedFn`](crate::invoke::TimedFn), to be passed to an invoker.
///
/// A body may open with a `setup` block, whose variables stay in scope. Its time is not part of
/// [`Reply::elapsed`](crate::invoke::Reply::elapsed), and does not count against the deadline. Nor
/// does dropping its variables, the arguments or the result.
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
        $crate::__parameters! {
            __timed_fn
            [$(#[$attribute])* $visibility fn $name($($parameters)*) -> $output { $($body)* }]
            [] $($parameters)*
        }
    )*};
}

/// Writes the function out, given its parameters from `__parameters!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __timed_fn {
    (
        [$(#[$attribute:meta])* $visibility:vis fn $name:ident $parameters:tt -> $output:ty { $($body:tt)* }]
        [$(($argument:ident, $pattern:pat, $type:ty))*]
    ) => {
        $(#[$attribute])*
        #[allow(unused_parens, clippy::type_complexity)]
        $visibility fn $name() -> $crate::__process::Declared<($($type),*), $output> {
            fn __body(
                ($($argument),*): ($($type),*),
                stopwatch: &mut $crate::__process::Stopwatch<'_>,
            ) -> $output {
                $crate::__timed_fn!(@run stopwatch $name $parameters [$($argument: $type),*] $output { $($body)* })
            }
            let declaration = $crate::__declare!(
                ::core::concat!(::core::module_path!(), "::", ::core::stringify!($name)),
                |link, request| $crate::__process::answer(link, request, __body)
            );
            $crate::__process::Declared::new(declaration, __body)
        }
    };
    (
        @run $stopwatch:ident $name:ident($($parameters:tt)*) [$($argument:ident: $type:ty),*] $output:ty
        { setup { $($setup:tt)* } $($timed:tt)* }
    ) => {{
        fn $name(stopwatch: &mut $crate::__process::Stopwatch<'_>, $($parameters)*) -> $output {
            stopwatch.begin_setup();
            $($setup)*;
            stopwatch.time(|| -> $output { $($timed)* })
        }
        $name($stopwatch, $($argument),*)
    }};
    (
        @run $stopwatch:ident $name:ident($($parameters:tt)*) [$($argument:ident: $type:ty),*] $output:ty
        { $($body:tt)* }
    ) => {{
        // The stopwatch stops inside this function, before the arguments are dropped. The constant
        // lets the optimiser remove it from the copy that recursive calls use.
        fn __run<const __IS_TIMED: bool>(
            stopwatch: ::core::option::Option<&mut $crate::__process::Stopwatch<'_>>,
            $($parameters)*
        ) -> $output {
            #[allow(unused_mut)]
            let mut body = || -> $output { { $($body)* } };
            match stopwatch {
                ::core::option::Option::Some(stopwatch) if __IS_TIMED => stopwatch.stop_after(body),
                _ => body(),
            }
        }
        // What the function's name means inside its own body.
        #[allow(dead_code)]
        #[inline(always)]
        fn $name($($argument: $type),*) -> $output {
            __run::<false>(::core::option::Option::None, $($argument),*)
        }
        $stopwatch.start(|stopwatch| __run::<true>(::core::option::Option::Some(stopwatch), $($argument),*))
    }};
}
