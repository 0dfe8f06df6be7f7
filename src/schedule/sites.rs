//! The cost that each loop of the program had when it last ran at about the same length.
//!
//! That only says how to start a call, which then goes by its own items.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::tuning::{GROWTH, MEASURABLE};
use super::Cost;
use crate::sync::HAS_CLOCK;

// Every ordering here is Relaxed, and racing updates may be lost: an entry is only a hint, and is
// one word, so that a fork at any moment leaves it whole.

/// One cache line of entries. Each is zero, or a site's tag above its cost.
#[repr(align(64))]
struct Bucket([AtomicU64; 8]);

const BUCKET_BITS: u32 = 9;

/// Room for 4,096 loops. It is all zeros, so pages that are not used take no memory.
static TABLE: [Bucket; 1 << BUCKET_BITS] = empty_table();

const fn empty_table() -> [Bucket; 1 << BUCKET_BITS] {
    [const { Bucket([const { AtomicU64::new(0) }; 8]) }; 1 << BUCKET_BITS]
}

/// One loop of the program, as the table knew it when a call began.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    entry: &'static AtomicU64,
    tag: u32,
    cost: Option<Cost>,
}

/// A number that is the same for lengths within an eighth of each other, at most. One kernel is often
/// called with many shapes, and the length tells most of them apart.
#[inline]
fn length_class(items: usize) -> u64 {
    let shift = (items | 8).ilog2() - 3;
    u64::from(shift) * 8 + (items >> shift) as u64
}

impl Site {
    /// The loop whose code is at `address`, when it has about that many `items`.
    #[inline]
    pub(crate) fn at(address: usize, items: usize) -> Self {
        Self::find(&TABLE, address, items)
    }

    #[inline]
    fn find(table: &'static [Bucket; 1 << BUCKET_BITS], address: usize, items: usize) -> Self {
        let key = (address as u64) << 9 | length_class(items);
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let Bucket(entries) = &table[(hash >> (u64::BITS - BUCKET_BITS)) as usize];
        let tag = (hash >> (u32::BITS - BUCKET_BITS)) as u32;
        for entry in entries {
            let word = entry.load(Relaxed);
            if word == 0 || (word >> u32::BITS) as u32 == tag {
                let cost = Cost::from_bits(word as u32);
                return Self { entry, tag, cost };
            }
        }
        // In a program with this many loops, one that has no entry is taken to be cheap. It is
        // timed as it goes, and then takes another's entry.
        Self {
            entry: &entries[tag as usize % entries.len()],
            tag,
            cost: Some(Cost::LEAST),
        }
    }

    /// What an item is expected to cost. `None` for a loop that has not run yet.
    #[inline]
    pub(crate) fn cost(self) -> Option<Cost> {
        self.cost
    }

    /// Remembers that a call of `items` ran at the `measured` cost.
    #[inline]
    pub(crate) fn record(self, items: usize, measured: Cost) {
        let (old, mut new) = (self.cost.map_or(0, Cost::bits), measured.bits());
        if old != 0 {
            // Most of a very short call is overhead, so it only shows how dear an item can be at most.
            let is_overhead = new > old && measured.time_for(items) < MEASURABLE;
            // A small change is not written, so that the callers of a loop can share its entry.
            if is_overhead || old.abs_diff(new) <= old / GROWTH {
                return;
            }
            new = new.min(old.saturating_mul(GROWTH));
        }
        if HAS_CLOCK {
            (self.entry).store(u64::from(self.tag) << u32::BITS | u64::from(new), Relaxed);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    macro_rules! new_table {
        () => {{
            static TABLE: [Bucket; 1 << BUCKET_BITS] = empty_table();
            &TABLE
        }};
    }

    #[test]
    fn a_thousand_loops_each_keep_their_own_cost() {
        let table = new_table!();
        let site = |number: usize| Site::find(table, 0x40_1000 + 48 * number, 100);
        let cost = |number: usize| Cost::of(1, 10 + number as u64);
        for number in 0..1000 {
            assert_eq!(site(number).cost(), None);
            site(number).record(100, cost(number));
        }
        assert!((0..1000).all(|number| site(number).cost() == Some(cost(number))));
    }

    #[test]
    fn a_loop_that_finds_no_room_is_taken_to_be_cheap() {
        let table = new_table!();
        (0..50_000)
            .for_each(|number| Site::find(table, 16 * number, 1).record(1, Cost::of(1, 9_000)));
        assert_eq!(Site::find(table, 7, 1).cost(), Some(Cost::LEAST));
    }

    #[test]
    fn one_loop_keeps_a_cost_for_each_of_its_shapes() {
        let (table, lengths) = (new_table!(), [2, 3, 9, 16, 50, 128, 150, 4096, usize::MAX]);
        let cost = |items: usize| Cost::of(1, items as u64 % 1000);
        for items in lengths {
            Site::find(table, 64, items).record(items, cost(items));
        }
        for items in lengths {
            assert_eq!(Site::find(table, 64, items).cost(), Some(cost(items)));
        }
        assert_eq!(Site::find(table, 64, 4100).cost(), Some(cost(4096)));
    }

    #[test]
    fn a_cost_falls_at_once_and_rises_by_steps() {
        let table = new_table!();
        let after = |items, nanos_each| {
            Site::find(table, 64, 100).record(items, Cost::of(1, nanos_each));
            Site::find(table, 64, 100).cost().unwrap().time_for(1)
        };
        assert_eq!([after(100, 900), after(100, 2)], [900, 2]);
        // The overhead of a tiny call is not taken for its items' cost.
        assert_eq!(after(2, 30), 2);
        assert_eq!([(); 3].map(|()| after(100, 900)), [16, 128, 900]);
    }
}
