//! A loop's controls, and the ways to run it that return no items.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::fmt;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::source::convert::IntoSource;
use super::source::sealed::Key;
use super::source::Items;
use crate::fork::Generation;
use crate::pool::{run_loop, Pool};
use crate::runtime::{LoopBody, LoopOptions};
use crate::sync::Padded;
use crate::sys::float::ModeGuard;

/// Starts a loop over `source` on the global pool. A range of indices, a slice or a vector
/// will do as a source: see [`IntoSource`].
///
/// ```
/// use forkpool::{chunks, chunks_mut, over};
///
/// let input = vec![2.0_f32; 4096];
/// let mut output = vec![0.0; 4096];
/// over(chunks_mut(&mut output, 256).zip(chunks(&input, 256))).for_each(|(output, input)| {
///     output.iter_mut().zip(input).for_each(|(y, x)| *y = x * x);
/// });
/// assert_eq!(output[4095], 4.0);
/// ```
#[inline]
pub fn over<I: Items>(source: impl IntoSource<Items = I>) -> Loop<'static, I> {
    Loop::new(None, source)
}

impl Pool {
    /// Starts a loop over `source` on this pool. See [`over`].
    #[inline]
    pub fn over<I: Items>(&self, source: impl IntoSource<Items = I>) -> Loop<'_, I> {
        Loop::new(Some(self), source)
    }
}

/// A loop that is ready to run, from [`over`].
///
/// However it is run, each item goes to one task, and the call returns when no task is running. A
/// panic stops new items from being claimed, and reaches the caller with its payload. Tasks must
/// not wait for each other: any of them may run one after the other on one thread.
#[must_use = "a loop does nothing until it is run"]
pub struct Loop<'p, I> {
    pub(super) items: I,
    pub(super) options: Options<'p>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Options<'p> {
    pub pool: Option<&'p Pool>,
    scheduling: LoopOptions,
    pub grain: usize,
}

impl Options<'_> {
    /// Puts this thread in the floating-point mode of the loop's tasks, for work outside the loop.
    #[inline]
    pub(super) fn enter_float_mode(&self) -> Option<ModeGuard> {
        self.scheduling.enter_float_mode()
    }

    /// Calls `body` with disjoint, non-empty runs that cover `0..count`, unless one panics.
    #[inline]
    pub(super) fn run(self, count: usize, body: impl Fn(Range<usize>, Key) + Sync) {
        let grain = self.grain;
        let body = move |grains: Range<usize>, thread| {
            let run = grains.start * grain..grains.end.saturating_mul(grain).min(count);
            body(run, Key(thread));
        };
        let mut body = Some(body);
        let mut with_body = |run: &mut dyn FnMut(LoopBody<'_>)| {
            // Padded, so that workers reading it do not share a line with the caller's busy stack.
            let body = Padded(body.take().expect("a loop runs once"));
            run(LoopBody::new(&body.0));
        };
        run_loop(
            self.pool,
            count.div_ceil(grain),
            &self.scheduling,
            &mut with_body,
        );
    }
}

impl<'p, I: Items> Loop<'p, I> {
    #[inline]
    pub(super) fn new(pool: Option<&'p Pool>, source: impl IntoSource<Items = I>) -> Self {
        Self {
            items: source.into_source().0,
            options: Options {
                pool,
                scheduling: LoopOptions {
                    merges: I::MERGES,
                    ..LoopOptions::DEFAULT
                },
                grain: 1,
            },
        }
    }

    /// Uses at most `threads` threads, the caller among them. 0 sets no cap.
    #[inline]
    pub fn max_threads(mut self, threads: usize) -> Self {
        self.options.scheduling.max_threads = if threads == 0 { usize::MAX } else { threads };
        self
    }

    /// Hands out items in multiples of `items`, so a loop of no more than that runs inline. The
    /// default, 1, suits most loops: the pool measures the items and claims as many as pays.
    ///
    /// # Panics
    ///
    /// If `items` is 0.
    #[inline]
    #[track_caller]
    pub fn grain(mut self, items: usize) -> Self {
        assert!(items != 0, "grain must not be zero");
        self.options.grain = items;
        self
    }

    /// Lets the loops, joins and scopes in this loop's tasks use idle threads. Otherwise they run inline,
    /// which is quicker when this loop alone has enough even work for every thread.
    ///
    /// ```
    /// use forkpool::{chunks_mut, over};
    ///
    /// let mut images = vec![0.0_f32; 2 * 512 * 512];
    /// over(chunks_mut(&mut images, 512 * 512)).nested().for_each(|image| {
    ///     over(chunks_mut(image, 512)).for_each(|row| row.fill(1.0));
    /// });
    /// ```
    ///
    /// It holds for one level: an inner loop needs it too, for the calls in its own tasks. A thread
    /// that waits for inner work runs only that work meanwhile, so it may hold a lock around it.
    #[inline]
    pub fn nested(mut self) -> Self {
        self.options.scheduling.nests = true;
        self
    }

    /// For the C library: the loop runs the C function at `address`. Not part of the public interface.
    #[doc(hidden)]
    #[inline]
    pub fn __foreign_task(mut self, address: usize) -> Self {
        self.options.scheduling.foreign_task = Some(address);
        self
    }

    /// Sends the workers straight to sleep afterwards, for a loop that no other follows soon.
    #[inline]
    pub fn sleep_after(mut self) -> Self {
        self.options.scheduling.sleep_after = true;
        self
    }

    /// Makes the tasks treat denormal numbers as zero, which some processors handle far faster.
    /// Each thread's mode is restored afterwards, also on a panic. It acts on x86-64 and aarch64.
    ///
    /// # Safety
    ///
    /// Rust assumes the default floating-point mode, and the language calls running Rust code in
    /// any other undefined. In practice the compiler may evaluate an operation at compile time, or
    /// move it across the change of mode, so any one operation may or may not flush. The task, and
    /// all that it calls, the panic hook included, must be sound either way. Only code in assembly
    /// or in another language is certain to see the mode.
    #[inline]
    pub unsafe fn flush_denormals(mut self) -> Self {
        self.options.scheduling.flushes_denormals = true;
        self
    }

    /// Runs `task` on each item.
    #[inline]
    pub fn for_each(self, task: impl Fn(I::Item) + Sync) {
        let Self { items, options } = self;
        options.run(items.count(), move |run, key| {
            let visit = |_, item| {
                task(item);
                ControlFlow::<Infallible>::Continue(())
            };
            // SAFETY: the runs are disjoint and in range, and the source is used for no other loop.
            let _ = unsafe { items.drive(run, key, visit) };
        });
    }

    /// Runs `task` on each item, and stops early if it fails.
    ///
    /// ```
    /// let check = |i| if i % 100 == 42 { Err(i) } else { Ok(()) };
    /// assert_eq!(forkpool::over(forkpool::indices(1000)).try_for_each(check), Err(42));
    /// ```
    ///
    /// # Errors
    ///
    /// The error of the lowest item that fails, as from a serial loop. Every item before that one
    /// has run. Some after it may have too, and a panic in one of those still reaches the caller.
    #[inline]
    pub fn try_for_each<E: Send>(
        self,
        task: impl Fn(I::Item) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let Self { items, options } = self;
        // Relaxed throughout: a stale value only runs items that could have been skipped, and it is
        // written under the lock.
        let lowest = &Padded(AtomicUsize::new(usize::MAX));
        let error = Mutex::new(None);
        let (slot, began) = (&error, Generation::current());
        options.run(items.count(), move |run, key| {
            if run.start > lowest.load(Relaxed) {
                return;
            }
            let visit = |index, item| match task(item) {
                Ok(()) => ControlFlow::Continue(()),
                Err(error) => ControlFlow::Break((index, error)),
            };
            // SAFETY: the runs are disjoint and in range, and the source is used for no other loop.
            if let ControlFlow::Break((index, error)) = unsafe { items.drive(run, key, visit) } {
                // If the task forked, the child may have inherited the lock held. The pool aborts
                // that child when this run returns.
                if key.thread().width() > 1 && Generation::current() != began {
                    return;
                }
                let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
                if index < lowest.fetch_min(index, Relaxed) {
                    *slot = Some(error);
                }
            }
        });
        error
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .map_or(Ok(()), Err)
    }
}

impl<I: Items> fmt::Debug for Loop<'_, I> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Loop")
            .field("len", &self.items.count())
            .field("options", &self.options)
            .finish()
    }
}
