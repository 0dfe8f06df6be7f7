//! Every number that is derived from the base seed.
//!
//! Users store seeds, and expect the same run from them later. Nothing here may ever change.

use super::shard::Shard;

/// SplitMix64's increment.
const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// Output `position`, from 0, of the SplitMix64 generator that starts at `state`.
fn draw(state: u64, position: u64) -> u64 {
    let z = state.wrapping_add(GAMMA.wrapping_mul(position.wrapping_add(1)));
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

/// Folds `numbers` into `state`, so that a stored position can tell if they have changed.
pub(super) fn digest(state: u64, numbers: impl ExactSizeIterator<Item = u64>) -> u64 {
    let start = draw(state, numbers.len() as u64);
    numbers.fold(start, draw)
}

/// The source of one epoch's randomness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Seeds {
    pub(super) base: u64,
    pub(super) epoch: u64,
}

impl Seeds {
    pub(super) fn of_sample(self, index: usize) -> u64 {
        draw(draw(draw(self.base, 0), self.epoch), index as u64)
    }

    /// The seed of each place in this rank's batch number `batch`.
    pub(super) fn of_draws(self, shard: Shard, batch: usize) -> impl Fn(usize) -> u64 {
        let row = (batch as u64).wrapping_mul(shard.world as u64);
        let among_all_ranks = row.wrapping_add(shard.rank as u64);
        let state = draw(draw(draw(self.base, 2), self.epoch), among_all_ranks);
        move |place| draw(state, place as u64)
    }

    pub(super) fn of_worker(self, id: u32) -> [u32; 4] {
        worker_state(self.base.wrapping_add(self.epoch.wrapping_mul(GAMMA)), id)
    }

    /// A Fisher–Yates shuffle, from the front.
    pub(super) fn shuffle(self, order: &mut [usize]) {
        let state = draw(draw(self.base, 1), self.epoch);
        for place in 0..order.len() {
            let choices = (order.len() - place) as u128;
            let choice = (u128::from(draw(state, place as u64)) * choices) >> 64;
            order.swap(place, place + choice as usize);
        }
    }
}

/// The state with which to seed a worker's random generator.
///
/// It equals NumPy's `SeedSequence([worker_id, low, high, 0]).generate_state(4)`, where `low` and
/// `high` are the halves of `base_seed`, so a port from Python keeps its random streams. The
/// algorithm is Melissa O'Neill's `seed_seq_fe`, as NumPy adapted it.
///
/// ```
/// let state = forkpool::loader::worker_state(42, 3);
/// assert_eq!(state, [0x6e1325ab, 0xf2cfa797, 0xb35c13cf, 0x9224a3a0]);
/// ```
#[must_use]
pub fn worker_state(base_seed: u64, worker_id: u32) -> [u32; 4] {
    let mut absorb = hasher(0x43b0_d7e5, 0x931e_8875);
    let mut words = [worker_id, base_seed as u32, (base_seed >> 32) as u32, 0].map(&mut absorb);
    for from in 0..4 {
        for to in (0..4).filter(|&to| to != from) {
            let kept = words[to].wrapping_mul(0xca01_f9dd);
            words[to] = fold(kept.wrapping_sub(absorb(words[from]).wrapping_mul(0x4973_f715)));
        }
    }
    words.map(hasher(0x8b51_f9dd, 0x58f3_8ded))
}

/// A hash whose key is multiplied by `step` at each use.
fn hasher(mut key: u32, step: u32) -> impl FnMut(u32) -> u32 {
    move |word| {
        let keyed = word ^ key;
        key = key.wrapping_mul(step);
        fold(keyed.wrapping_mul(key))
    }
}

fn fold(word: u32) -> u32 {
    word ^ word >> 16
}
