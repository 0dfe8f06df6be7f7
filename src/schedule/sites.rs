//! The cost that each loop of the program had when it last ran.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::tuning::{GROWTH, MEASURABLE, SAMPLING};
use super::victims::next_random;
use super::Cost;
use crate::sync::{per_thread, HAS_CLOCK};

// Every ordering here is Relaxed, and racing updates may be lost: an entry is only a hint, and is
// one word, so that a fork at any moment leaves it whole.

/// One cache line of entries. Each is zero, or a site's tag above its doubt and its cost.
#[repr(align(64))]
struct Bucket([AtomicU64; 8]);

const BUCKET_BITS: u32 = 9;
const TAG_SHIFT: u32 = u32::BITS + u8::BITS;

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
    /// For how many more calls the cost is in doubt, because it has jumped.
    doubt: u8,
    cost: Option<Cost>,
}

impl Site {
    /// The loop whose code is at `address`.
    #[inline]
    pub(crate) fn at(address: usize) -> Self {
        Self::find(&TABLE, address)
    }

    #[inline]
    fn find(table: &'static [Bucket; 1 << BUCKET_BITS], address: usize) -> Self {
        let hash = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let Bucket(entries) = &table[(hash >> (u64::BITS - BUCKET_BITS)) as usize];
        let tag = (hash >> (u32::BITS - BUCKET_BITS)) as u32 >> u8::BITS;
        for entry in entries {
            let word = entry.load(Relaxed);
            if word == 0 || (word >> TAG_SHIFT) as u32 == tag {
                let cost = Cost::from_bits(word as u32);
                return Self {
                    entry,
                    tag,
                    doubt: (word >> u32::BITS) as u8,
                    cost,
                };
            }
        }
        // In a program with this many loops, one that has no entry is taken to be cheap. It is
        // timed as it goes, and then takes another's entry.
        Self {
            entry: &entries[tag as usize % entries.len()],
            tag,
            doubt: 1,
            cost: Some(Cost::LEAST),
        }
    }

    /// What an item is expected to cost. `None` for a loop that has not run yet.
    #[inline]
    pub(crate) fn cost(self) -> Option<Cost> {
        self.cost
    }

    /// Whether this call may take that cost on trust. A few calls, picked at random, never do.
    #[inline]
    pub(crate) fn is_steady(self) -> bool {
        per_thread!(RANDOM: Cell<u32> = Cell::new(0));
        let draw = |random: &Cell<u32>| {
            random.set(next_random(random.get()));
            random.get()
        };
        self.cost.is_some() && self.doubt == 0 && RANDOM.with(draw) > u32::MAX / SAMPLING
    }

    /// Remembers that a call of `items` ran at the `measured` cost.
    #[inline]
    pub(crate) fn record(self, items: usize, measured: Cost) {
        let (old, mut new) = (self.cost.map_or(0, Cost::bits), measured.bits());
        let mut doubt = self.doubt.saturating_sub(1);
        // Most of a very short call is overhead, so it only shows how dear an item can be at most.
        let is_overhead = new > old && measured.time_for(items) < MEASURABLE;
        // A small change is not written, so that the callers of a loop can share its entry.
        if old != 0 && (is_overhead || old.abs_diff(new) <= old / GROWTH) {
            new = old;
        } else if old != 0 && new / 2 >= old {
            new = new.min(old.saturating_mul(GROWTH));
            if measured.threads_for(items, 2) > 1 {
                doubt = u8::MAX;
            }
        }
        if HAS_CLOCK && (new, doubt) != (old, self.doubt) {
            let word =
                u64::from(self.tag) << TAG_SHIFT | u64::from(doubt) << u32::BITS | u64::from(new);
            self.entry.store(word, Relaxed);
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
        let site = |number: usize| Site::find(table, 0x40_1000 + 48 * number);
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
        (0..50_000).for_each(|number| Site::find(table, 16 * number).record(1, Cost::of(1, 9_000)));
        assert_eq!(Site::find(table, 7).cost(), Some(Cost::LEAST));
    }

    #[test]
    fn a_loop_is_trusted_in_most_calls_but_not_for_a_while_after_its_cost_has_jumped() {
        let table = new_table!();
        let call = |nanos_each| {
            let site = Site::find(table, 64);
            let is_steady = site.is_steady();
            if !is_steady {
                site.record(100, Cost::of(1, nanos_each));
            }
            is_steady
        };
        let trusted = |calls| (0..calls).filter(|_| call(2)).count();
        assert!((900..990).contains(&trusted(1000)));
        while call(500) {}
        assert_eq!(trusted(250), 0);
        assert!(trusted(100) > 50);
    }

    #[test]
    fn a_cost_falls_at_once_and_rises_by_steps() {
        let table = new_table!();
        let after = |items, nanos_each| {
            Site::find(table, 64).record(items, Cost::of(1, nanos_each));
            Site::find(table, 64).cost().unwrap().time_for(1)
        };
        assert_eq!([after(100, 900), after(100, 2)], [900, 2]);
        // The overhead of a tiny call is not taken for its items' cost.
        assert_eq!(after(2, 30), 2);
        assert_eq!([(); 3].map(|()| after(100, 900)), [16, 128, 900]);
    }
}
