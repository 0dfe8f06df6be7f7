//! One loop repeated: a row for each way in which a pool can be slow.

use super::{CallPattern, Row};
use crate::jobs::{Empty, Fill, Saxpy};
use std::time::Duration;

pub fn rows() -> Vec<Row> {
    let saxpy = |name, len| Row::new(name, move || Saxpy::new(len, 2048));
    let short = |name| Row::even(name, 64, 300);
    let long = |name| Row::even(name, 64, 3000);
    let cold = CallPattern::AfterSleep(Duration::from_millis(10));
    vec![
        Row::new("empty-2", || Empty(2)).too_short_to_share(),
        Row::new("empty-1000", || Empty(1000)),
        Row::even("work-2us", 2, 1000),
        short("work-20us"),
        Row::new("fill-1m", || Fill::new(1 << 20)),
        saxpy("saxpy-64k", 1 << 16),
        saxpy("saxpy-1m", 1 << 20),
        saxpy("saxpy-16m", 1 << 24),
        Row::uneven("triangle", 1000, |index| index as u32),
        Row::skewed("front-heavy", |index| index < 20),
        long("cold").with_pattern(cold),
        Row {
            cpu_of: Some("cold"),
            ..long("idle-cpu")
        },
        Row {
            threads_per_core: 4,
            ..short("threads-8")
        },
        short("processes-4").with_pattern(CallPattern::Processes(4)),
        short("callers-4").with_pattern(CallPattern::Callers(4)),
        long("child-first").with_pattern(CallPattern::ChildFirst),
        long("child-steady").with_pattern(CallPattern::ChildSteady),
    ]
}
