//! Two closures, side by side.

use std::marker::PhantomData;

use crate::global;

/// Tells a closure of [`join_context`] where it runs.
#[derive(Debug)]
pub struct FnContext {
    migrated: bool,
    /// The answer holds only on this thread.
    not_send: PhantomData<*mut ()>,
}

impl FnContext {
    /// Whether another thread took the closure, or the call came from outside the pool.
    #[inline]
    pub fn migrated(&self) -> bool {
        self.migrated
    }
}

/// Runs both closures in the current pool, at the same time if a thread is free.
///
/// # Panics
///
/// Both closures always run. A panic is passed on once they have, the first closure's if both panic.
#[inline]
pub fn join<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    forkpool::__rayon::join(global::team, |_| oper_a(), |_| oper_b())
}

/// Like [`join`], and tells each closure whether it [migrated](FnContext::migrated).
#[inline]
pub fn join_context<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce(FnContext) -> RA + Send,
    B: FnOnce(FnContext) -> RB + Send,
    RA: Send,
    RB: Send,
{
    let context = |migrated| FnContext {
        migrated,
        not_send: PhantomData,
    };
    forkpool::__rayon::join(
        global::team,
        move |migrated| oper_a(context(migrated)),
        move |migrated| oper_b(context(migrated)),
    )
}
