//! An array's bytes, where they are not shared.

use crate::process::MessageError;

/// Every array starts at a multiple of this: a cache line, and the widest vector.
pub(super) const ALIGNMENT: usize = 64;

pub(super) struct Heap {
    /// Never grows, so the array stays where it is.
    padded: Vec<u8>,
    start: usize,
}

impl Heap {
    pub(super) fn zeroed(size: usize) -> Self {
        let mut padded = vec![0; size.saturating_add(ALIGNMENT)];
        let start = Self::padding(&padded);
        padded.truncate(start + size);
        Self { padded, start }
    }

    /// Moves the bytes within their allocation, which is quicker than touching a new one.
    pub(super) fn aligning(mut padded: Vec<u8>) -> Result<Self, MessageError> {
        let size = padded.len();
        (padded.try_reserve_exact(ALIGNMENT)).map_err(|_| MessageError::OutOfMemory { size })?;
        let start = Self::padding(&padded);
        padded.resize(start + size, 0);
        padded.copy_within(..size, start);
        Ok(Self { padded, start })
    }

    fn padding(allocation: &[u8]) -> usize {
        (allocation.as_ptr() as usize).wrapping_neg() % ALIGNMENT
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.padded[self.start..]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.padded[self.start..]
    }
}
