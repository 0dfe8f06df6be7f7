//! The parent's hostile threads. They sleep while they hold the process's locks, so that a child
//! which touches one of those hangs.

use std::hint::black_box;

use crate::activity::Activity;
use crate::checks::Planned;
use crate::sys;
use crate::watchdog::Watchdog;

/// The mean time for which a lock is held, in microseconds.
const HOLD: usize = 10_000;
/// It is only ever overwritten. Adding a variable moves the environment, which no C code that
/// reads it from another thread survives.
const VARIABLE: &str = "FORK_STORM";

static CONTENDED: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

/// Called before any other thread exists.
pub fn start(watchdog: &mut Watchdog) {
    std::env::set_var(VARIABLE, "0");
    // The default hook would wait for the stdio lock, which a child may have inherited held.
    std::panic::set_hook(Box::new(|panic| {
        if !panic.payload().is::<Planned>() {
            sys::fail(&format!("process {} {panic}", std::process::id()));
        }
    }));

    watchdog.repeat("allocator", |random| {
        random.nap(HOLD / 2);
        let sizes = [(); 16].map(|()| 1 << random.pick(4..=18));
        let blocks = || sizes.map(Vec::<u8>::with_capacity);
        Activity::Allocator.during(|| drop(black_box(blocks())));
    });

    // Listing the variables allocates under std's read lock. A writer that waits for it shuts out
    // every later reader.
    watchdog.repeat("env reader", |random| {
        sys::sleep_in_next_allocation(random.time(HOLD));
        black_box(std::env::vars_os());
        random.nap(HOLD / 10);
    });
    watchdog.repeat("env writer", |random| {
        let value = random.pick(0..=1).to_string();
        Activity::Environment.during(|| std::env::set_var(VARIABLE, value));
        random.nap(HOLD / 2);
    });

    watchdog.repeat("stdio", |random| {
        let _held = (std::io::stdout().lock(), std::io::stderr().lock());
        sys::with_c_stdio_locked(|| Activity::Stdio.during(|| random.nap(HOLD)));
    });

    for _ in 0..2 {
        watchdog.repeat("parking_lot", |random| {
            let held = Activity::ParkingLot.during(|| CONTENDED.lock());
            random.nap(HOLD);
            parking_lot::MutexGuard::unlock_fair(held);
        });
    }
}
