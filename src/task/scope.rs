//! Running any number of closures that borrow from their caller.
#![allow(unsafe_code)]

use std::fmt;
use std::ptr;

use crate::pool::{is_guarded, run_first_task, Pool};
use crate::runtime::context::Context;
use crate::runtime::{Order, TaskScope};

/// Runs `body` on this thread, and returns its result once all the tasks that were
/// [`spawn`](Scope::spawn)ed have ended.
///
/// Tasks may borrow whatever outlives this call, and may spawn more. Each allocates, so [`join`] or a
/// loop is quicker where it fits. Loops inside tasks use idle threads.
///
/// ```
/// let (mut evens, mut odds) = (0, 0);
/// forkpool::scope(|s| {
///     s.spawn(|_| evens = (0..100).step_by(2).sum());
///     s.spawn(|_| odds = (1..100).step_by(2).sum());
/// });
/// assert_eq!(evens + odds, 4950);
/// ```
///
/// While this thread waits, it runs only the scope's tasks and the work that they start. If no other
/// thread is free, the tasks run here after `body`: under [`no_pool`](crate::no_pool) in the order in
/// which they were spawned, and otherwise in no promised order.
///
/// A task cannot borrow from `body` or from another task, which may end first:
///
/// ```compile_fail,E0373
/// forkpool::scope(|s| {
///     let local = 0;
///     s.spawn(|_| assert_eq!(local, 0));
/// });
/// ```
///
/// ```compile_fail,E0373
/// forkpool::scope(|s| {
///     s.spawn(|s| {
///         let local = 0;
///         s.spawn(|_| assert_eq!(local, 0));
///     });
/// });
/// ```
///
/// Nor can the scope be kept, or passed off as a shorter one:
///
/// ```compile_fail,E0521
/// let mut kept = None;
/// forkpool::scope(|s| kept = Some(s));
/// ```
///
/// ```compile_fail
/// fn shorten<'long: 'short, 'short>(s: &'short forkpool::Scope<'long>) -> &'short forkpool::Scope<'short> {
///     s
/// }
/// ```
///
/// # Panics
///
/// If `body` or a task panics, the other tasks still run. Then one of the panics goes on in the caller.
///
/// [`join`]: crate::join
pub fn scope<'scope, F, R>(body: F) -> R
where
    F: FnOnce(&Scope<'scope>) -> R + Send,
    R: Send,
{
    Context::with(|context| match context.usable_member() {
        Some(member) => TaskScope::run(member, context, (&(), Order::NewestFirst), |tasks| {
            body(Scope::of(tasks))
        }),
        None => run_first_task(|has_team| {
            if has_team {
                return scope(body);
            }
            let order = if is_guarded() {
                Order::OldestFirst
            } else {
                Order::NewestFirst
            };
            TaskScope::run_inline((&(), order), |tasks| body(Scope::of(tasks)))
        }),
    })
}

impl Pool {
    /// [`scope`] on this pool, which is also the one that the free functions use inside it.
    pub fn scope<'scope, F, R>(&self, body: F) -> R
    where
        F: FnOnce(&Scope<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| scope(body))
    }
}

/// Starts tasks that may borrow for `'scope`. See [`scope`].
#[repr(transparent)]
pub struct Scope<'scope>(TaskScope<'scope>);

impl<'scope> Scope<'scope> {
    fn of<'a>(tasks: &'a TaskScope<'scope>) -> &'a Self {
        // SAFETY: the one is a transparent wrapper of the other.
        unsafe { &*ptr::from_ref(tasks).cast() }
    }

    /// Adds a task, which runs at some time before the scope ends. It is given the scope, to add more.
    pub fn spawn<F>(&self, task: F)
    where
        F: FnOnce(&Scope<'scope>) + Send + 'scope,
    {
        let task = move |tasks: &TaskScope<'scope>| task(Self::of(tasks));
        let unqueued = Context::with(|context| self.0.spawn(context.member, task));
        debug_assert!(unqueued.is_none(), "the scope's owner has a queue");
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scope").finish_non_exhaustive()
    }
}
