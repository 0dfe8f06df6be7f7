//! Loops that each read what the last one wrote, so that it matters which core holds the data.
#![allow(unsafe_code)]

use super::saxpy::Tiles;
use super::Job;
use crate::pools::{Pool, Site};
use crate::sys::Buffer;

/// Eight saxpy loops that take turns to update two arrays from each other. They each have
/// a call site of their own, or all share one.
pub struct Pipeline<const OWN_SITES: bool> {
    x: Buffer<f32>,
    y: Buffer<f32>,
}

/// The number of items in each loop.
const TILES: usize = 64;

impl<const OWN_SITES: bool> Pipeline<OWN_SITES> {
    pub fn new(len: usize) -> Self {
        Self {
            x: Buffer::from_fn(len, |i| 1.0 + (i % 97) as f32),
            y: Buffer::from_fn(len, |i| 1.0 + (i % 89) as f32),
        }
    }

    /// Two loops. Their factors have opposite signs, which keeps the values bounded.
    fn run_pair<const FIRST: usize, const SECOND: usize>(&mut self, pool: &mut Pool) {
        let (x, y) = (&mut *self.x, &mut *self.y);
        let tile = x.len().div_ceil(TILES);
        // SAFETY: both arrays are borrowed for the calls.
        unsafe {
            pool.run_site(Site::<_, FIRST>(Tiles::new(0.5, x, y, tile)));
            pool.run_site(Site::<_, SECOND>(Tiles::new(-0.5, y, x, tile)));
        }
    }
}

impl<const OWN_SITES: bool> Job for Pipeline<OWN_SITES> {
    fn call(&mut self, pool: &mut Pool) {
        if !OWN_SITES {
            return (0..4).for_each(|_| self.run_pair::<0, 0>(pool));
        }
        self.run_pair::<0, 1>(pool);
        self.run_pair::<2, 3>(pool);
        self.run_pair::<4, 5>(pool);
        self.run_pair::<6, 7>(pool);
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        let mut expected = Self::new(self.x.len());
        expected.call(&mut Pool::Serial);
        *self = Self::new(self.x.len());
        self.call(pool);
        *self.x == *expected.x && *self.y == *expected.y
    }
}
