//! A word to sleep on. `wait` may return for no reason.

#[cfg(all(not(target_os = "linux"), not(all(test, loom))))]
pub(super) use emulated as native;

/// The kernel's futex where there is one.
#[cfg(all(target_os = "linux", not(all(test, loom))))]
pub(super) mod native {
    use crate::sync::AtomicU32;
    use crate::sys;

    #[derive(Default)]
    pub(in crate::sync) struct Futex {
        pub word: AtomicU32,
    }

    impl Futex {
        pub fn wait(&self, expected: u32, timeout: Option<std::time::Duration>) {
            sys::futex::wait(&self.word, expected, timeout);
        }

        pub fn wake(&self) {
            sys::futex::wake(&self.word);
        }
    }
}

/// A futex made of a lock and a condition variable. Unlike `thread::park` on macOS, these are
/// safe in a forked child.
#[allow(dead_code)] // Linux has the real thing.
pub(super) mod emulated {
    use std::time::Duration;

    use crate::sync::atomic::Ordering::Relaxed;
    use crate::sync::{lock, AtomicU32, Condvar, Mutex};

    #[derive(Default)]
    pub(in crate::sync) struct Futex {
        pub word: AtomicU32,
        mutex: Mutex<()>,
        changed: Condvar,
    }

    impl Futex {
        pub fn wait(&self, expected: u32, timeout: Option<Duration>) {
            let guard = lock(&self.mutex);
            // Relaxed: the lock orders this with `wake`.
            if self.word.load(Relaxed) == expected {
                match timeout {
                    None => drop(self.changed.wait(guard)),
                    Some(timeout) => drop(self.changed.wait_timeout(guard, timeout)),
                }
            }
        }

        pub fn wake(&self) {
            drop(lock(&self.mutex));
            self.changed.notify_all();
        }
    }
}
