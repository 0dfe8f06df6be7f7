//! Varies what the main table fixes. A time in a row's name takes a multiply as 1 ns.

use super::{CallPattern, Row};
use crate::jobs::Work;
use std::time::Duration;

/// Starts the names of the rows that differ only in the size of the job.
pub const SIZE_PREFIX: &str = "size-";

pub fn rows() -> Vec<Row> {
    let scattered = fastrand::Rng::with_seed(1).choose_multiple(0..1000, 20);
    let mut rows = vec![
        Row::skewed("heavy-front", |index| index < 20),
        Row::skewed("heavy-inner", |index| (480..500).contains(&index)),
        Row::skewed("heavy-middle", |index| (490..510).contains(&index)),
        Row::skewed("heavy-back", |index| index >= 980),
        Row::skewed("heavy-strided", |index| index % 50 == 0),
        Row::skewed("heavy-random", move |index| scattered.contains(&index)),
    ];
    for items in [3, 5, 7, 63, 1001] {
        rows.push(Row::even(
            &format!("range-{items}"),
            items,
            60_000 / items as u32,
        ));
    }
    // Chains this short overlap in the processor, so they need more steps for their time.
    rows.push(Row::new("item-1ns", || Work::<3>::fixed(20_000)));
    rows.push(Row::new("item-10ns", || Work::<24>::fixed(5000)));
    let costs = [100, 1000, 10_000, 100_000, 1_000_000];
    for (steps, items) in costs.into_iter().zip([1000, 200, 64, 16, 8]) {
        rows.push(Row::even(&name("item-", steps), items, steps));
    }
    for nanos in [0, 10_000, 50_000, 200_000, 1_000_000, 10_000_000] {
        let gap = Duration::from_nanos(nanos.into());
        // A sleep is too coarse for the short gaps.
        let pattern = if nanos < 1_000_000 {
            CallPattern::AfterWork(gap)
        } else {
            CallPattern::AfterSleep(gap)
        };
        rows.push(Row::even(&name("gap-", nanos), 64, 1000).with_pattern(pattern));
    }
    for micros in [1, 2, 4, 10, 20, 40, 100, 400, 2000, 10_000] {
        // Shorter items would overlap in the processor.
        let items = (4 * micros).min(64);
        let name = name(SIZE_PREFIX, 1000 * micros);
        rows.push(Row::even(&name, items as usize, 1000 * micros / items));
    }
    rows
}

fn name(prefix: &str, nanos: u32) -> String {
    match nanos {
        0 => format!("{prefix}0"),
        1..1000 => format!("{prefix}{nanos}ns"),
        1000..1_000_000 => format!("{prefix}{}us", nanos / 1000),
        _ => format!("{prefix}{}ms", nanos / 1_000_000),
    }
}
