//! Collecting one value for each item, in order and in place.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ops::ControlFlow;

use super::buffer::Buffer;
use super::run::Loop;
use super::source::Indexed;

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
        let results = Buffer::vacant(items.count());
        let slots = results.slots();
        options.run(items.count(), move |run, key| {
            let visit = |index, item| {
                let result = map(item);
                // SAFETY: an indexed source yields each number of the run once.
                unsafe { slots.put(index, result) };
                ControlFlow::<Infallible>::Continue(())
            };
            // SAFETY: the runs are disjoint and in range, and the source is used for no other loop.
            let _ = unsafe { items.drive(run, key, visit) };
        });
        // SAFETY: no task panicked, so the runs covered every slot.
        unsafe { results.into_vec() }
    }

    /// Like [`collect`](Self::collect), for a `map` that can fail. It stops early if one does, and
    /// drops the results so far.
    ///
    /// ```
    /// use forkpool::over;
    ///
    /// let parse = |text: &&str| text.parse::<u8>();
    /// assert_eq!(over(&["1", "2"]).try_collect(parse), Ok(vec![1, 2]));
    /// assert!(over(&["1", "two"]).try_collect(parse).is_err());
    /// ```
    ///
    /// # Errors
    ///
    /// The error of the lowest item that fails, as from [`try_for_each`](Self::try_for_each).
    ///
    /// # Panics
    ///
    /// As [`collect`](Self::collect) does.
    #[inline]
    pub fn try_collect<T: Send, E: Send>(
        self,
        map: impl Fn(I::Item) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let results = Buffer::vacant(self.items.count());
        let slots = results.slots();
        self.enumerate().try_for_each(move |(index, item)| {
            let result = map(item)?;
            // SAFETY: each number below the count comes at most once.
            unsafe { slots.put(index, result) };
            Ok(())
        })?;
        // SAFETY: no task failed, so every item ran.
        Ok(unsafe { results.into_vec() })
    }
}
