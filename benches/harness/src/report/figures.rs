//! Sums up a row's rounds as one figure for each pool.
//!
//! A shared host changes speed within seconds. Plain medians could then come from a slow round for
//! one pool and from a fast round for the next. So each round's speed is estimated from all of its
//! samples, and is divided out first. Every ratio is then simply the quotient of two figures.

/// The mean of the middle half, which ignores outliers, and unlike a median does not jump when the
/// values form two clusters.
fn middle_mean(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let outer = (values.len() + 1) / 4;
    let middle = &values[outer..values.len() - outer];
    middle.iter().sum::<f64>() / middle.len() as f64
}

/// A share of the CPU can be 0, which has no logarithm.
fn log(value: &f64) -> f64 {
    value.max(1e-9).ln()
}

/// The figure of each pool, given its value in each round. A pool with no values gets NaN.
pub fn figures(pools: &[Vec<f64>]) -> Vec<f64> {
    let logs = Vec::from_iter(
        pools
            .iter()
            .map(|pool| Vec::from_iter(pool.iter().map(log))),
    );
    let usual = Vec::from_iter(logs.iter().map(|pool| middle_mean(pool.iter().copied())));
    let slowness = |round: usize| {
        let pools = logs.iter().zip(&usual);
        middle_mean(pools.filter_map(|(pool, usual)| Some(pool.get(round)? - usual)))
    };
    let figure = |pool: &Vec<f64>| {
        let rounds = pool.iter().enumerate();
        middle_mean(rounds.map(|(round, log)| log - slowness(round))).exp()
    };
    logs.iter().map(figure).collect()
}

/// Half the width of the 95% interval of two pools' ratio, as a fraction: about 1.57 quartile ranges
/// of the rounds' ratios, over the root of their number.
pub fn half_width(one: &[f64], other: &[f64]) -> Option<f64> {
    let mut logs = Vec::from_iter(one.iter().zip(other).map(|(a, b)| log(a) - log(b)));
    logs.sort_by(f64::total_cmp);
    let rounds = logs.len();
    let lower = logs.get(rounds / 4)?;
    let quartile_range = logs[rounds - 1 - rounds / 4] - lower;
    Some((1.57 * quartile_range / (rounds as f64).sqrt()).exp_m1())
}

#[cfg(test)]
mod tests {
    use super::figures;

    #[test]
    fn a_change_of_speed_within_a_round_does_not_part_two_equal_pools() {
        // Their medians are 20 and 10.
        let one = vec![10.0, 10.0, 10.0, 20.0, 20.0, 20.0, 20.0];
        let other = vec![10.0, 10.0, 10.0, 10.0, 20.0, 20.0, 20.0];
        let figures = figures(&[one, other]);
        assert!((figures[0] / figures[1] - 1.0).abs() < 0.01, "{figures:?}");
    }

    #[test]
    fn a_steady_difference_stays_and_an_outlier_does_not_count() {
        let one = vec![10.0, 10.0, 500.0, 10.0, 10.0, 10.0, 10.0];
        let figures = figures(&[one, vec![20.0; 7], vec![30.0; 7]]);
        for (figure, expected) in figures.iter().zip([10.0, 20.0, 30.0]) {
            assert!((figure / expected - 1.0).abs() < 0.01, "{figures:?}");
        }
    }
}
