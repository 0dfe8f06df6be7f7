//! Groups of jobs that may borrow from the caller.
#![allow(unsafe_code)]

use std::{fmt, ptr};

use forkpool::__rayon::{Order, RayonScope, RayonTeam};

use crate::BroadcastContext;

/// Declares a scope type. The two differ only in their order, and the name of one method.
macro_rules! scope_type {
    ($(#[$doc:meta])* $Scope:ident, $spawn:ident, $order:expr) => {
        $(#[$doc])*
        #[repr(transparent)]
        pub struct $Scope<'scope>(RayonScope<'scope>);

        impl<'scope> $Scope<'scope> {
            /// Calls `body` on this thread, and waits for the jobs that it gives to `team`.
            #[inline]
            pub(crate) fn run<R>(team: &RayonTeam, body: impl FnOnce(&Self) -> R) -> R {
                team.in_place_scope($order, |scope| body(Self::wrap(scope)))
            }

            fn wrap<'a>(scope: &'a RayonScope<'scope>) -> &'a Self {
                // SAFETY: `Self` is a transparent wrapper of that type.
                unsafe { &*ptr::from_ref(scope).cast() }
            }

            /// Queues a job, which runs before the scope ends and may queue more.
            pub fn $spawn<BODY>(&self, body: BODY)
            where
                BODY: FnOnce(&$Scope<'scope>) + Send + 'scope,
            {
                self.0.add(move |scope| body(Self::wrap(scope)));
            }

            /// Queues a job for each of the pool's threads. They all run before the scope ends.
            pub fn spawn_broadcast<BODY>(&self, body: BODY)
            where
                BODY: Fn(&$Scope<'scope>, BroadcastContext<'_>) + Send + Sync + 'scope,
            {
                self.0.add_broadcast(move |scope, index, threads| {
                    body(Self::wrap(scope), BroadcastContext::new(index, threads));
                });
            }
        }

        impl fmt::Debug for $Scope<'_> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.debug_struct(stringify!($Scope)).finish_non_exhaustive()
            }
        }
    };
}

scope_type! {
    /// The jobs of one [`scope`](crate::scope()). Its own thread runs the newest first.
    ///
    /// A job may borrow what outlives the scope, but nothing from inside it:
    ///
    /// ```compile_fail,E0373
    /// rayon_core::scope(|scope| {
    ///     let short_lived = 1;
    ///     scope.spawn(|_| assert_eq!(short_lived, 1));
    /// });
    /// ```
    Scope, spawn, Order::NewestFirst
}

scope_type! {
    /// The jobs of one [`scope_fifo`](crate::scope_fifo), which start in the order of their spawns.
    ScopeFifo, spawn_fifo, Order::OldestFirst
}
