//! The invoker, as its users meet it. One binary holds all the modules, to keep builds short.
#![cfg(all(feature = "invoke", target_os = "linux", not(loom)))]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

#[path = "../support/mod.rs"]
mod support;

mod functions;
mod processes;
mod seccomp;

mod calls;
mod crashes;
mod deadlines;
mod grace;
mod hosts;
mod large_values;
mod launching;
mod leaks;
mod lifetime;
mod many;
mod messages;
mod numbers;
mod output;
mod resources;
mod sandboxes;
#[cfg(feature = "serde")]
mod serde_types;
mod teardown;
mod twin_hosts;

use std::time::Duration;

/// A deadline that only a hang reaches, however loaded the machine is.
const AMPLE: Duration = Duration::from_secs(60);
/// A deadline for functions that never return.
const BRIEF: Duration = Duration::from_millis(30);

/// Asserts that a value matches a pattern, and gives what follows `=>`.
macro_rules! matched {
    ($value:expr, $pattern:pat $(if $guard:expr)? $(=> $result:expr)?) => {
        match $value {
            $pattern $(if $guard)? => { $($result)? }
            other => panic!("expected {}, and got {other:?}", stringify!($pattern $(if $guard)?)),
        }
    };
}
pub(crate) use matched;
