//! Running two closures, in parallel if a thread is free.

use crate::pool::{run_first_task, Pool};
use crate::runtime::{self, context::Context};

/// Runs `a` on this thread, and `b` on any that is free, and returns both results.
///
/// Both may borrow from the caller, and may start joins, scopes and loops that use idle threads. It
/// costs a few nanoseconds and allocates nothing, so a recursion can join at nearly every level.
///
/// ```
/// fn sum(values: &[u64]) -> u64 {
///     if values.len() <= 1000 {
///         return values.iter().sum();
///     }
///     let (left, right) = values.split_at(values.len() / 2);
///     let (left, right) = forkpool::join(|| sum(left), || sum(right));
///     left + right
/// }
/// assert_eq!(sum(&vec![2; 100_000]), 200_000);
/// ```
///
/// While this thread waits for `b`, it runs only work that `b` has started. So it may hold a lock
/// around the call, even one that other tasks take too. The two closures may wait for each other only
/// if a thread is free: otherwise `b` runs after `a`, as it does under [`no_pool`](crate::no_pool) and
/// inside a loop that is not [`nested`](crate::Loop::nested).
///
/// They cannot both change one variable, or send away what is not `Send`:
///
/// ```compile_fail,E0499
/// let mut count = 0;
/// forkpool::join(|| count += 1, || count += 1);
/// ```
///
/// ```compile_fail,E0277
/// forkpool::join(|| (), || std::rc::Rc::new(0));
/// ```
///
/// # Panics
///
/// Both closures always run. If one panics, the panic goes on in the caller once the other has ended.
/// If both do, it is `a`'s.
// Not inlined, so that the leaves of a recursion do not pay for the registers that it saves.
#[inline(never)]
pub fn join<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    Context::with(|context| match context.usable_member() {
        Some(member) => runtime::join(member, context, a, |_| b()),
        // Calling this function again keeps the code above from being compiled twice.
        None => run_first_task(|has_team| {
            if has_team {
                join(a, b)
            } else {
                runtime::join_serially(a, |_| b())
            }
        }),
    })
}

impl Pool {
    /// [`join`] on this pool, which is also the one that the free functions use inside `a` and `b`.
    #[inline]
    pub fn join<A, B, RA, RB>(&self, a: A, b: B) -> (RA, RB)
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        self.install(|| join(a, b))
    }
}
