//! Compares two pools round by round, which cancels the changes in the machine's speed.

use crate::samples::median;

/// The logarithms of one pool's time over another's in each round, in order of size.
pub struct Ratios(Vec<f64>);

impl Ratios {
    /// `None` without a round that has a figure above zero for both.
    pub fn new(ours: &[f64], theirs: &[f64]) -> Option<Self> {
        let logs = ours.iter().zip(theirs).map(|(a, b)| (a / b).ln());
        let mut logs: Vec<_> = logs.filter(|log| log.is_finite()).collect();
        logs.sort_by(f64::total_cmp);
        (!logs.is_empty()).then_some(Self(logs))
    }

    pub fn median(&self) -> f64 {
        median(self.0.iter().copied()).exp()
    }

    /// For a pool beside itself: how far from 1 the median is, or, if that is more, half the width
    /// of its 95% interval, which is about 1.57 quartile ranges over the root of the rounds.
    pub fn noise(&self) -> f64 {
        let rounds = self.0.len();
        let quartile_range = self.0[rounds - 1 - rounds / 4] - self.0[rounds / 4];
        let half_width = 1.57 * quartile_range / (rounds as f64).sqrt();
        half_width.max(self.median().ln().abs()).exp_m1()
    }
}
