//! Ending the process where C has no way to take an error.

/// Writes `message` and aborts. Unlike a panic, it takes no lock that a child may have inherited.
#[cold]
pub(crate) fn fail(message: &str) -> ! {
    forkpool::__capi::write_stderr(message.as_bytes());
    std::process::abort()
}

/// Runs `body`, and aborts if a panic or a foreign exception leaves it. It costs nothing otherwise.
#[inline(always)]
pub(crate) fn no_unwind<R>(body: impl FnOnce() -> R) -> R {
    struct Abort;
    impl Drop for Abort {
        fn drop(&mut self) {
            fail("forkpool: an exception or a panic cannot pass through pthreadpool\n");
        }
    }

    let abort = Abort;
    let result = body();
    std::mem::forget(abort);
    result
}
