//! One type for rayon's two kinds of scope.

use rayon::{Scope, ScopeFifo, ThreadPool};

#[derive(Clone, Copy)]
pub enum AnyScope<'a> {
    Lifo(&'a Scope<'static>),
    Fifo(&'a ScopeFifo<'static>),
}

impl AnyScope<'_> {
    /// Calls the function or method of rayon's that the first three arguments name.
    pub fn open<R: Send>(
        pool: Option<&ThreadPool>,
        fifo: bool,
        in_place: bool,
        body: impl FnOnce(AnyScope<'_>) -> R + Send,
    ) -> R {
        use AnyScope::{Fifo, Lifo};
        match (pool, fifo, in_place) {
            (None, false, false) => rayon::scope(|s| body(Lifo(s))),
            (None, false, true) => rayon::in_place_scope(|s| body(Lifo(s))),
            (None, true, false) => rayon::scope_fifo(|s| body(Fifo(s))),
            (None, true, true) => rayon::in_place_scope_fifo(|s| body(Fifo(s))),
            (Some(pool), false, false) => pool.scope(|s| body(Lifo(s))),
            (Some(pool), false, true) => pool.in_place_scope(|s| body(Lifo(s))),
            (Some(pool), true, false) => pool.scope_fifo(|s| body(Fifo(s))),
            (Some(pool), true, true) => pool.in_place_scope_fifo(|s| body(Fifo(s))),
        }
    }

    pub fn spawn(self, task: impl FnOnce(AnyScope<'_>) + Send + 'static) {
        match self {
            Self::Lifo(scope) => scope.spawn(|s| task(AnyScope::Lifo(s))),
            Self::Fifo(scope) => scope.spawn_fifo(|s| task(AnyScope::Fifo(s))),
        }
    }

    pub fn spawn_broadcast(self, task: impl Fn(AnyScope<'_>, usize) + Send + Sync + 'static) {
        match self {
            Self::Lifo(scope) => {
                scope.spawn_broadcast(move |s, at| task(AnyScope::Lifo(s), at.index()))
            }
            Self::Fifo(scope) => {
                scope.spawn_broadcast(move |s, at| task(AnyScope::Fifo(s), at.index()))
            }
        }
    }
}
