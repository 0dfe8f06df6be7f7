//! Whose work a thief looks at.

use super::tuning::VICTIMS;

/// One step of a linear congruential generator, whose high bits are random enough for scheduling.
#[inline]
fn next_random(state: u32) -> u32 {
    state.wrapping_mul(0x2c92_77b5).wrapping_add(0x9e37_79b9)
}

/// One thief's own random order of victims, so that thieves do not all meet at the same one.
pub(crate) struct Victims {
    state: u32,
}

impl Victims {
    #[inline]
    pub(crate) fn new(seed: usize) -> Self {
        Self {
            state: (seed as u32).wrapping_mul(0x9e37_79b9),
        }
    }

    /// The victims for one look by `thief`, among `0..all`. A `thorough` look has all the others. Any
    /// other has a few, all but one of them among `0..likely`, where the work is expected to be.
    #[inline]
    pub(crate) fn pick(
        &mut self,
        thief: usize,
        likely: usize,
        all: usize,
        thorough: bool,
    ) -> impl Iterator<Item = usize> + '_ {
        let everyone = thorough || all <= VICTIMS + 1;
        let count = if everyone { all - 1 } else { VICTIMS };
        (0..count).map(move |attempt| {
            if everyone {
                return (thief + 1 + attempt) % all;
            }
            let among = if attempt + 1 < VICTIMS { likely } else { all };
            let victim = self.below(among - usize::from(thief < among));
            victim + usize::from(victim >= thief)
        })
    }

    #[inline]
    fn below(&mut self, bound: usize) -> usize {
        self.state = next_random(self.state);
        ((u64::from(self.state) * bound as u64) >> 32) as usize
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_look_is_bounded_and_many_looks_reach_everyone_else() {
        for (thief, likely, all) in [(0, 2, 2), (3, 2, 5), (0, 2, 40), (7, 40, 40), (39, 3, 40)] {
            let others: BTreeSet<_> = (0..all).filter(|&other| other != thief).collect();
            let (mut victims, mut seen) = (Victims::new(thief), BTreeSet::new());
            for _ in 0..1000 {
                let look: Vec<_> = victims.pick(thief, likely, all, false).collect();
                assert!(look.len() <= VICTIMS);
                seen.extend(look);
            }
            assert_eq!(seen, others);
            assert_eq!(
                BTreeSet::from_iter(victims.pick(thief, likely, all, true)),
                others
            );
        }
    }
}
