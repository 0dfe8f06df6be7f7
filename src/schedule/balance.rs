//! How a loop's last calls were shared, and so how to cut its next one. This affects only speed.
//!
//! Equal shares do not end together. The caller starts first and must hear of the others' end, and
//! cores differ in speed. Stealing makes up for that in every call, late, and drags data between
//! caches. Moving the end of the caller's share makes up for it once.

use std::cmp::Ordering;

use super::partition::Split;

/// The caller's share changes by one part in this many at a time.
const STEPS: usize = 32;
/// It changes when this many more calls have asked for that than for the opposite.
const VOTES: i8 = 8;
/// A call is balanced if the caller's items and its time are within one part in this many of its
/// share's.
const TOLERANCE: usize = 8;
/// How many balanced calls in a row a loop needs to be even.
const BALANCED_CALLS: u8 = 3;
/// The most that one call adds to a loop's debt. It may only have been descheduled.
const HIGHEST_PRICE: u16 = 512;
/// A loop that owes more than this is not even.
const CREDIT: u16 = 2 * HIGHEST_PRICE;
/// An even call is reckoned to save one part in this many of a share's time, within these bounds in
/// nanoseconds: it makes some 60 claims fewer, and each one waits for the task's stores.
const SAVED_PART: u64 = 16;
const SAVED_NANOS: [u64; 2] = [250, 4_000];
/// A wait this long, in nanoseconds, is no sign of imbalance: news takes time between cores.
const SHORT_WAIT: u64 = 1_000;
/// An even job's last run is one to two times this long. No thief would come for less.
const LAST_RUN: u64 = 2_000;

/// The caller's part in a shared call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    /// The items in its share.
    pub share: usize,
    /// The items that it ran, from any share.
    pub ran: usize,
    /// Whether a worker ran any.
    pub helped: bool,
    /// How long its share lasted.
    pub nanos: u64,
    /// How long the job went on after that. If the workers ended their own shares first, minus how
    /// long before.
    pub lag: i64,
}

/// What is known about the balance of one loop.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Balance {
    /// The caller's items beyond an equal share.
    lead: i32,
    votes: i8,
    halvings: u8,
    balanced_calls: u8,
    /// The time that wrong forecasts have lost, in units of what an even call saves. Each balanced
    /// call repays one, so forecasts cannot cost much more than they save.
    debt: u16,
}

impl Balance {
    /// If the loop is even, how often a thread halves its share before it takes the rest.
    #[inline]
    pub(super) fn halvings(self) -> Option<u8> {
        (self.balanced_calls == BALANCED_CALLS && self.debt <= CREDIT).then_some(self.halvings)
    }

    /// Cuts `items` into at least two `shares`. The caller's is within half of an equal one.
    #[inline]
    pub(super) fn split(&mut self, items: usize, shares: usize) -> Split {
        let most = i32::try_from(items / shares / 2).unwrap_or(i32::MAX);
        self.lead = self.lead.clamp(-most, most);
        let equal = items.div_ceil(shares);
        Split {
            shares: shares as u16,
            callers: equal.wrapping_add_signed(self.lead as isize),
        }
    }

    #[inline]
    pub(super) fn after(mut self, effort: Effort) -> Self {
        if effort.is_balanced() {
            self.balanced_calls = BALANCED_CALLS.min(self.balanced_calls + 1);
            self.debt = self.debt.saturating_sub(1);
        } else {
            if self.halvings().is_some() {
                self.charge(effort.lag.unsigned_abs());
            }
            self.balanced_calls = 0;
        }
        self.halvings = (effort.nanos / LAST_RUN).max(1).ilog2() as u8;
        if effort.helped {
            self.vote(effort);
        }
        self
    }

    #[cold]
    fn charge(&mut self, nanos: u64) {
        let [least, most] = SAVED_NANOS;
        let saved = ((LAST_RUN << self.halvings) / SAVED_PART).clamp(least, most);
        self.debt += (nanos / saved).min(HIGHEST_PRICE.into()) as u16;
    }

    #[inline]
    fn vote(&mut self, effort: Effort) {
        let step = (effort.share / STEPS).max(1);
        self.votes += match effort.wants_more(step) {
            Ordering::Equal => -self.votes.signum(),
            more_or_less => more_or_less as i8,
        };
        if self.votes.abs() == VOTES {
            let step = i32::try_from(step).unwrap_or(i32::MAX);
            let direction = i32::from(std::mem::take(&mut self.votes).signum());
            self.lead = self.lead.saturating_add(direction * step);
        }
    }

    #[inline]
    pub(super) fn pack(self) -> u64 {
        let [low, high] = self.debt.to_le_bytes();
        let counts = (self.votes << 2) as u8 | self.balanced_calls;
        let small = [counts, self.halvings, low, high];
        u64::from(self.lead as u32) << 32 | u64::from(u32::from_le_bytes(small))
    }

    #[inline]
    pub(super) fn unpack(word: u64) -> Self {
        let [counts, halvings, low, high] = (word as u32).to_le_bytes();
        Self {
            lead: (word >> 32) as i32,
            votes: counts as i8 >> 2,
            halvings,
            balanced_calls: counts & 3,
            debt: u16::from_le_bytes([low, high]),
        }
    }
}

impl Effort {
    #[inline]
    fn is_balanced(self) -> bool {
        let allowed = |nanos| SHORT_WAIT.max(nanos / TOLERANCE as u64);
        if self.helped {
            return self.ran.abs_diff(self.share) <= 1.max(self.share / TOLERANCE)
                && self.lag.unsigned_abs() <= allowed(self.nanos);
        }
        // The caller ran every share. If the others took longer than its own, long runs may be why
        // the workers found nothing.
        let others = (self.ran - self.share) as u64;
        let expected = self.nanos.saturating_mul(others) / self.share as u64;
        self.lag.unsigned_abs().saturating_sub(expected) <= allowed(expected)
    }

    /// Whether the call would have ended sooner with `step` items more in the share, or fewer.
    #[inline]
    fn wants_more(self, step: usize) -> Ordering {
        let lag = self.lag.unsigned_abs().saturating_mul(self.share as u64);
        let exceeds_step = lag > self.nanos.saturating_mul(step as u64);
        let by_time = if exceeds_step { self.lag } else { 0 };
        self.ran.cmp(&self.share).then(by_time.cmp(&0))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const LEVEL: Effort = Effort {
        share: 64,
        ran: 64,
        helped: true,
        nanos: 20_000,
        lag: 0,
    };

    /// The caller's share in each of 200 calls on two threads that never steal. Their items take
    /// `nanos`, and the worker starts `late`.
    fn shares(items: usize, nanos: [u64; 2], late: u64) -> Vec<usize> {
        let mut balance = Balance::default();
        let call = |_| {
            let share = balance.split(items, 2).callers;
            let ours = share as u64 * nanos[0];
            let theirs = late + (items - share) as u64 * nanos[1];
            balance = Balance::unpack(balance.pack()).after(Effort {
                share,
                ran: share,
                nanos: ours,
                lag: theirs as i64 - ours as i64,
                ..LEVEL
            });
            share
        };
        (0..200).map(call).collect()
    }

    #[test]
    fn the_callers_share_settles_where_the_threads_end_together() {
        for (items, nanos, late, best) in [
            (32, [300, 300], 0, 16),
            (32, [300, 500], 0, 20),
            (32, [500, 300], 0, 12),
            (64, [100, 100], 800, 36),
            (8, [250, 250], 200, 4),
        ] {
            assert_eq!(shares(items, nanos, late)[100..], [best; 100]);
        }
    }

    #[test]
    fn the_callers_share_stays_within_half_of_an_equal_one() {
        for (items, nanos, limit) in [
            (1000, [1, 100], 750),
            (1000, [100, 1], 250),
            (2, [1, 100], 1),
            (3, [100, 1], 2),
        ] {
            assert_eq!(shares(items, nanos, 0)[199], limit);
        }
    }

    #[test]
    fn stealing_moves_the_share_whatever_the_times_say() {
        for (ran, lag, moved) in [(65, -9000, 66), (63, 9000, 62)] {
            let effort = Effort { ran, lag, ..LEVEL };
            let mut balance = (0..VOTES).fold(Balance::default(), |it, _| it.after(effort));
            assert_eq!(balance.split(128, 2).callers, moved);
        }
    }

    #[test]
    fn a_stray_call_or_an_unaided_one_does_not_move_the_share() {
        let late = Effort { lag: 9000, ..LEVEL };
        let unaided = Effort {
            ran: 128,
            helped: false,
            ..late
        };
        let efforts = [late, LEVEL, unaided].into_iter().cycle().take(300);
        assert_eq!(efforts.fold(Balance::default(), Balance::after).lead, 0);
    }

    #[test]
    fn a_loop_is_even_after_three_balanced_calls_and_until_one_is_not() {
        let upsets = [
            Effort { lag: 2501, ..LEVEL },
            Effort {
                lag: -2501,
                ..LEVEL
            },
            Effort { ran: 55, ..LEVEL },
            Effort {
                ran: 128,
                helped: false,
                lag: 22_501,
                ..LEVEL
            },
        ];
        for upset in upsets {
            let mut balance = Balance::default();
            let halvings = [LEVEL, LEVEL, LEVEL, LEVEL, upset, LEVEL].map(|effort| {
                balance = balance.after(effort);
                balance.halvings()
            });
            assert_eq!(halvings, [None, None, Some(3), Some(3), None, None]);
        }
    }

    #[test]
    fn a_little_waiting_or_stealing_is_no_upset() {
        let short = Effort {
            nanos: 500,
            lag: 1000,
            ..LEVEL
        };
        let few = Effort {
            share: 4,
            ran: 5,
            ..LEVEL
        };
        for effort in [
            short,
            few,
            Effort {
                ran: 56,
                lag: -2500,
                ..LEVEL
            },
        ] {
            assert!(effort.is_balanced(), "{effort:?}");
        }
    }

    #[test]
    fn a_loop_whose_upsets_cost_more_than_it_saves_is_seldom_even_for_them() {
        // An even call of `LEVEL` saves 1 µs.
        for (period, lag, even_upsets) in [
            (10, 8000, 1000),
            (10, -90_000, 112),
            (10, i64::MAX, 20),
            (600, i64::MAX, 1000),
        ] {
            let mut balance = Balance::default();
            let is_even = |_: &usize| {
                (1..period).for_each(|_| balance = Balance::unpack(balance.pack()).after(LEVEL));
                let was_even = balance.halvings().is_some();
                balance = balance.after(Effort { lag, ..LEVEL });
                was_even
            };
            assert_eq!((0..1000).filter(is_even).count(), even_upsets);
        }
    }

    #[test]
    fn a_short_loop_that_no_worker_helps_is_taken_in_one_run_a_share() {
        let unaided = Effort {
            ran: 128,
            helped: false,
            nanos: 3000,
            lag: 3000,
            ..LEVEL
        };
        let balance = [unaided; 3]
            .into_iter()
            .fold(Balance::default(), Balance::after);
        assert_eq!(balance.halvings(), Some(0));
    }

    #[test]
    fn no_count_or_time_overflows() {
        for lag in [i64::MIN, i64::MAX] {
            let mut balance = Balance::default();
            for _ in 0..100 {
                let share = balance.split(usize::MAX, 2).callers;
                assert!(share.abs_diff(usize::MAX.div_ceil(2)) <= usize::MAX / 4);
                balance = balance.after(Effort {
                    share,
                    ran: if lag < 0 { 1 } else { usize::MAX },
                    nanos: u64::MAX,
                    lag,
                    ..LEVEL
                });
            }
        }
    }
}
