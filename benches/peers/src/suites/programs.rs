//! Rows that resemble whole programs: many different loops, of changing lengths and costs.

use super::Row;
use crate::jobs::{Pipeline, Program, Step, SITES};
use std::time::Duration;

/// The items and the multiplies an item of each loop in a layer: 0.1 to 16 µs, half under 2 µs.
#[rustfmt::skip]
const LAYER: [(usize, u32); 24] = [
    (16, 12), (96, 160), (32, 20), (64, 130), (4, 40), (128, 110), (48, 28), (8, 700),
    (24, 14), (256, 56), (12, 100), (40, 200), (6, 50), (192, 64), (80, 16), (20, 250),
    (10, 60), (72, 140), (160, 10), (28, 130), (5, 180), (112, 100), (56, 12), (36, 190),
];

/// The serial work between two loops, in the rows that have any.
const GAP: Duration = Duration::from_micros(5);

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("layer-24", || layer(SITES)),
        Row::new("layer-two-kernels", || layer(2)),
        Row::new("layer-one-kernel", || layer(1)),
        Row::new("growing-short", || growing(16, 4)),
        Row::new("growing-8us", || growing(200, 30)),
        Row::new("mixed-cost", || {
            let costs = [2, 2, 2, 600, 2, 40, 2, 2];
            Program::new(costs.map(|cost| Step::new(0, 64, cost))).per_loop()
        }),
        Row::new("cycle-64", || cycle(SITES)),
        Row::new("cycle-one-kernel", || cycle(1)),
        Row::new("layer-gaps", || layer(SITES).with_serial_work(GAP)),
        Row::new("gaps-one-kernel", || layer(1).with_serial_work(GAP)),
        Row::new("pipeline-16k", || Pipeline::<true>::new(1 << 14)),
        Row::new("pipeline-16k-one-kernel", || {
            Pipeline::<false>::new(1 << 14)
        }),
        Row::new("pipeline-128k", || Pipeline::<true>::new(1 << 17)),
        Row::new("pipeline-128k-one-kernel", || {
            Pipeline::<false>::new(1 << 17)
        }),
        Row::new("rare-slow", || {
            let cost = |call| if call == 0 { 30_000 } else { 2 };
            Program::new((0..200).map(|call| Step::new(0, 64, cost(call)))).per_loop()
        }),
        Row::new("rare-skew", rare_skew),
        short("short-2", 1, 1, |_| 2),
        short("short-32", 1, 1, |_| 32),
        short("short-200", 1, 1, |_| 200),
        short("short-lengths", 1, 199, |call| 2 + call * 73 % 199),
        short("short-sites", SITES, SITES, |call| 2 + call * 73 % 199),
    ]
}

/// The layer's loops, which take turns to use at most `kernels` call sites.
fn layer(kernels: usize) -> Program {
    let steps = LAYER.into_iter().enumerate();
    Program::new(steps.map(|(site, (items, cost))| Step::new(site % kernels, items, cost)))
}

/// One call site of 128 items. In one call of 32, the first quarter is 40 times dearer.
fn rare_skew() -> Program {
    let cost = |call, item| if call == 0 && item < 32 { 4000 } else { 100 };
    let step = |call| Step::uneven(0, (0..128).map(|item| cost(call, item)).collect());
    Program::new((0..32).map(step)).per_loop()
}

/// One call site, whose length goes up by one with each call.
fn growing(shortest: usize, cost: u32) -> Program {
    Program::new((shortest..=shortest + 96).map(|items| Step::new(0, items, cost))).per_loop()
}

/// 64 loops of 4 to 256 items and 0.25 to 32 µs, each spread evenly on a logarithmic scale. They
/// take turns to use at most `kernels` call sites.
fn cycle(kernels: usize) -> Program {
    let mut random = fastrand::Rng::with_seed(1);
    Program::new((0..64).map(|site| {
        let items = 4.0 * 64_f64.powf(random.f64());
        let multiplies = 250.0 * 128_f64.powf(random.f64());
        Step::new(
            site % kernels,
            items as usize,
            (multiplies / items).ceil() as u32,
        )
    }))
}

/// A cycle of `calls` loops at `sites` call sites, all too short to share.
fn short(name: &str, sites: usize, calls: usize, items: fn(usize) -> usize) -> Row {
    let step = move |call| Step::new(call % sites, items(call), 2);
    Row::new(name, move || Program::new((0..calls).map(step)).per_loop()).too_short_to_share()
}
