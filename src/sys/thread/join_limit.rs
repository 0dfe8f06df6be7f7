//! A limit on how long a fork handler waits for threads to end.
//!
//! A library that loaded after us already holds its locks when our prepare handler runs. A thread
//! may need one of them to end, as it does to give its cache back to jemalloc.

use std::cell::Cell;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_millis(500);

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs `body`, whose joins share one time limit. A thread that misses it is left to end alone.
pub(crate) fn with_bounded_joins(body: impl FnOnce()) {
    let outer = DEADLINE.replace(Some(Instant::now() + LIMIT));
    body();
    DEADLINE.set(outer);
}

/// What remains of the limit, inside [`with_bounded_joins`].
#[cfg(all(target_os = "linux", not(miri)))]
pub(super) fn time_left() -> Option<Duration> {
    Some(DEADLINE.get()?.saturating_duration_since(Instant::now()))
}
