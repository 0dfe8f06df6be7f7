//! A vector's memory, whose slots several threads fill or empty in any order.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A fixed number of slots, each of which may hold a value. Dropping the buffer drops the values
/// that it holds, so nothing leaks when a loop panics or stops early.
pub(super) struct Buffer<T> {
    /// Owns the memory. Its length is 0, so that it drops no value by itself.
    memory: Vec<T>,
    first: *mut T,
    len: usize,
    /// Whether each slot holds a value; empty if `T` needs no drop. These are flags rather than a
    /// list under a lock, because a task that forks could inherit the lock held. Relaxed: they are
    /// read only through `&mut self`, after the loop has ended.
    occupied: Box<[AtomicBool]>,
}

// SAFETY: it owns its values, as a vector does.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: all that a shared reference allows is to move values in and out.
unsafe impl<T: Send> Sync for Buffer<T> {}

impl<T> Buffer<T> {
    /// A buffer of `len` empty slots.
    #[inline]
    pub(super) fn vacant(len: usize) -> Self {
        Self::new(Vec::with_capacity(len), len, false)
    }

    /// A buffer whose slots hold `values`.
    #[inline]
    pub(super) fn holding(values: Vec<T>) -> Self {
        let len = values.len();
        Self::new(values, len, true)
    }

    #[inline]
    fn new(mut memory: Vec<T>, len: usize, occupied: bool) -> Self {
        let flags = if mem::needs_drop::<T>() { len } else { 0 };
        let occupied = (0..flags).map(|_| occupied.into()).collect();
        // SAFETY: a length of 0 is always valid. The flags now say what is to be dropped.
        unsafe { memory.set_len(0) };
        Self {
            first: memory.as_mut_ptr(),
            memory,
            len,
            occupied,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn slots(&self) -> Slots<'_, T> {
        Slots {
            first: self.first,
            occupied: &self.occupied,
            invariant: PhantomData,
        }
    }

    /// # Safety
    ///
    /// Every slot holds a value.
    #[inline]
    pub(super) unsafe fn into_vec(self) -> Vec<T> {
        let mut this = ManuallyDrop::new(self);
        drop(mem::take(&mut this.occupied));
        let mut values = mem::take(&mut this.memory);
        // SAFETY: the first `len` elements are initialised, and the buffer will not drop them.
        unsafe { values.set_len(this.len) };
        values
    }
}

impl<T> Drop for Buffer<T> {
    /// Gathers the values at the front for the vector to drop, since it goes on with the rest if
    /// the destructor of one panics.
    fn drop(&mut self) {
        let mut kept = 0;
        for (index, occupied) in self.occupied.iter_mut().enumerate() {
            if *occupied.get_mut() {
                // SAFETY: slot `index` holds a value. Slot `kept` is the same one or is vacant.
                unsafe { self.first.add(index).copy_to(self.first.add(kept), 1) };
                kept += 1;
            }
        }
        // SAFETY: the first `kept` elements are initialised.
        unsafe { self.memory.set_len(kept) };
    }
}

/// Access to the slots of a [`Buffer`]. A task captures this by value, because the compiler does
/// not vectorise a loop that reads its pointer through a reference.
pub(super) struct Slots<'a, T> {
    first: *mut T,
    occupied: &'a [AtomicBool],
    invariant: PhantomData<&'a mut [T]>,
}

// SAFETY: all that it allows is to move values in and out.
unsafe impl<T: Send> Sync for Slots<'_, T> {}

impl<T> Slots<'_, T> {
    /// Moves `value` into slot `index`.
    ///
    /// # Safety
    ///
    /// The slot exists and is vacant, and no other thread is using it.
    #[inline]
    pub(super) unsafe fn put(&self, index: usize, value: T) {
        // SAFETY: the slot is within the buffer, and is this thread's.
        unsafe { self.first.add(index).write(value) };
        self.mark(index, true);
    }

    /// Moves the value out of slot `index`.
    ///
    /// # Safety
    ///
    /// The slot holds a value, and no other thread is using it.
    #[inline]
    pub(super) unsafe fn take(&self, index: usize) -> T {
        self.mark(index, false);
        // SAFETY: the slot holds a value, which the buffer will no longer drop.
        unsafe { self.first.add(index).read() }
    }

    #[inline]
    fn mark(&self, index: usize, occupied: bool) {
        if mem::needs_drop::<T>() {
            self.occupied[index].store(occupied, Relaxed);
        }
    }
}
