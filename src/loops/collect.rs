//! Collecting one value for each item, in order and in place.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::mem::{self, MaybeUninit};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::run::{Loop, Options};
use super::source::sealed::Key;
use super::source::slices::RawSlice;
use super::source::Indexed;

const WORD: usize = usize::BITS as usize;

impl<I: Indexed> Loop<'_, I> {
    /// Maps each item, and returns the results in the items' order. Each is written straight to
    /// its place. If a task panics, the results so far are dropped.
    ///
    /// ```
    /// let squares = forkpool::over(forkpool::indices(5)).collect(|i| i * i);
    /// assert_eq!(squares, [0, 1, 4, 9, 16]);
    /// ```
    ///
    /// The results must be `Send`:
    ///
    /// ```compile_fail,E0277
    /// let _ = forkpool::over(forkpool::indices(5)).collect(std::rc::Rc::new);
    /// ```
    ///
    /// # Panics
    ///
    /// Before any task runs, if the results would take more than `isize::MAX` bytes.
    #[inline]
    #[must_use]
    pub fn collect<T: Send>(self, map: impl Fn(I::Item) -> T + Sync) -> Vec<T> {
        let Self { items, options } = self;
        fill(options, items.count(), move |run, key, output| {
            let visit = |_, item| {
                // SAFETY: an indexed source yields one item for each number in the run.
                unsafe { output.push(map(item)) };
                ControlFlow::<Infallible>::Continue(())
            };
            // SAFETY: the runs are disjoint and in range, and the source is used for no other loop.
            let _ = unsafe { items.drive(run, key, visit) };
        })
    }
}

/// Builds a vector of `count` values. `body` pushes one for each number in its run.
#[inline]
pub(super) fn fill<T: Send>(
    options: Options<'_>,
    count: usize,
    body: impl Fn(Range<usize>, Key, &mut Output<'_, '_, T>) + Sync,
) -> Vec<T> {
    let mut values = Vec::with_capacity(count);
    let tracked = if mem::needs_drop::<T>() { count } else { 0 };
    let partial = Partial {
        places: RawSlice::new(&mut values.spare_capacity_mut()[..count]),
        written: (0..tracked.div_ceil(WORD)).map(|_| 0.into()).collect(),
    };
    let shared = &partial;
    options.run(count, move |run, key| {
        let mut output = Output {
            partial: shared,
            // SAFETY: the run is in range.
            next: unsafe { shared.places.at(run.start) }.as_ptr(),
            written: run.start..run.start,
        };
        body(run.clone(), key, &mut output);
        assert!(output.written.end == run.end);
    });
    partial.keep();
    // SAFETY: no task panicked, so the runs covered the vector, and each was written to its end.
    unsafe { values.set_len(count) };
    values
}

/// A vector under construction. Dropping it drops the values written so far.
struct Partial<'a, T> {
    places: RawSlice<&'a mut [MaybeUninit<T>]>,
    /// A bit for each place that holds a value; empty if `T` needs no drop. It takes no lock, which
    /// a task that forks could inherit held. Relaxed: it is read only after the loop has ended.
    written: Vec<AtomicUsize>,
}

impl<T> Partial<'_, T> {
    fn mark(&self, Range { mut start, end }: Range<usize>) {
        while start < end {
            let bits = (end - start).min(WORD - start % WORD);
            let mask = usize::MAX >> (WORD - bits) << (start % WORD);
            self.written[start / WORD].fetch_or(mask, Relaxed);
            start += bits;
        }
    }

    fn keep(mut self) {
        self.written.clear();
    }
}

impl<T> Drop for Partial<'_, T> {
    fn drop(&mut self) {
        for (word, bits) in self.written.iter_mut().enumerate() {
            for bit in (0..WORD).filter(|bit| *bits.get_mut() >> bit & 1 == 1) {
                // SAFETY: the value was written, and no task is running.
                unsafe {
                    self.places
                        .at(word * WORD + bit)
                        .cast::<T>()
                        .drop_in_place()
                };
            }
        }
    }
}

/// Writes one run's values into a [`Partial`], and records them there when it is dropped.
pub(super) struct Output<'a, 'b, T> {
    partial: &'a Partial<'b, T>,
    next: *mut MaybeUninit<T>,
    written: Range<usize>,
}

impl<T> Output<'_, '_, T> {
    /// Writes the run's next value.
    ///
    /// # Safety
    ///
    /// It is called at most once for each number in the run.
    #[inline]
    pub(super) unsafe fn push(&mut self, value: T) {
        // SAFETY: the place is within this run, which no other thread has.
        unsafe {
            (*self.next).write(value);
            self.next = self.next.add(1);
        }
        self.written.end += 1;
    }
}

impl<T> Drop for Output<'_, '_, T> {
    #[inline]
    fn drop(&mut self) {
        if mem::needs_drop::<T>() {
            self.partial.mark(self.written.clone());
        }
    }
}
