//! Room on the stack for values that are large.

use crate::sys::process::large_stack::run_on_large_stack;

/// Runs `body`, which holds some `T`s by value, on a stack that has room for them.
pub(crate) fn with_stack_for<T, R>(body: impl FnOnce() -> R) -> R {
    with_stack_above::<T, R>(2 << 10, body)
}

/// Like [`with_stack_for`], for a user's function, which leaves its own stack only if it must.
pub(crate) fn with_stack_for_call<T, R>(body: impl FnOnce() -> R) -> R {
    with_stack_above::<T, R>(64 << 10, body)
}

#[inline(always)]
fn with_stack_above<T, R>(threshold: usize, body: impl FnOnce() -> R) -> R {
    if size_of::<T>() <= threshold {
        return body();
    }
    run_on_large_stack(stack_size_for::<T>(), |_| body())
}

/// An unoptimised build keeps a copy of a value for each step that moves it.
pub(super) fn stack_size_for<T>() -> usize {
    size_of::<T>().saturating_mul(128)
}
