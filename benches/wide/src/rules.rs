//! What the counts must show for the scheduler to be fit for wide machines.

use crate::measure::Row;
use crate::scenarios::{
    BALANCED, BALANCED_ASLEEP, DEAR_AFTER_CHEAP, DEAR_AND_CHEAP, FOUR_CALLERS, JOIN_STREAM,
    RECURSIVE_SCOPE, SHORT, SHORT_ASLEEP, SHORT_AWAKE, TINY, TINY_ASLEEP,
};

/// A limit on one count, at every width.
struct Rule {
    scenarios: &'static [&'static str],
    what: &'static str,
    count: fn(&Row) -> usize,
    /// It is shown the scenario's row on the narrowest machine.
    limit: fn(&Row) -> usize,
}

const RULES: &[Rule] = &[
    // The next three would prove nothing if the call were not balanced.
    Rule {
        scenarios: &[BALANCED],
        what: "threads take no part",
        count: |row| row.cores - row.taking_part.median,
        limit: |_| 0,
    },
    Rule {
        scenarios: &[BALANCED],
        what: "lines are touched by one worker",
        count: |row| row.worker_touches.most,
        limit: |narrowest| narrowest.worker_touches.most,
    },
    Rule {
        scenarios: &[BALANCED],
        what: "lines are written by one worker",
        count: |row| row.worker_writes.most,
        limit: |narrowest| narrowest.worker_writes.most,
    },
    Rule {
        scenarios: &[BALANCED],
        what: "threads write one line",
        count: |row| row.writers.most,
        limit: |_| 16,
    },
    Rule {
        scenarios: &[FOUR_CALLERS],
        what: "lines are touched by one worker",
        count: |row| row.worker_touches.most,
        limit: |narrowest| 2 * narrowest.worker_touches.most,
    },
    Rule {
        scenarios: &[BALANCED_ASLEEP],
        what: "wake-ups form a chain",
        count: |row| row.wake_depth.most,
        limit: |_| 2,
    },
    Rule {
        scenarios: &[SHORT, SHORT_ASLEEP, TINY_ASLEEP],
        what: "workers are woken",
        count: |row| row.woken.most,
        limit: |_| 10,
    },
    Rule {
        scenarios: &[SHORT, SHORT_AWAKE],
        what: "threads take part",
        count: |row| row.taking_part.median,
        limit: |_| 10,
    },
    Rule {
        scenarios: &[SHORT, TINY, JOIN_STREAM],
        what: "workers stay awake",
        count: |row| row.awake.median,
        limit: |_| 24,
    },
    // What a site cost before must not narrow a call that turns out dear.
    Rule {
        scenarios: &[DEAR_AND_CHEAP],
        what: "in 100 threads take no part",
        count: |row| 100 - 100 * row.taking_part.median / row.cores,
        limit: |_| 49,
    },
    // Here they are asleep, and the call is over about when they have woken.
    Rule {
        scenarios: &[DEAR_AFTER_CHEAP],
        what: "in 100 workers sleep on",
        count: |row| 100 - 100 * row.awake.median / row.cores,
        limit: |_| 49,
    },
    Rule {
        scenarios: &[RECURSIVE_SCOPE],
        what: "lines are written by a typical worker",
        count: |row| row.worker_writes.median,
        limit: |narrowest| 2 * narrowest.worker_writes.median,
    },
    // A thief needs more looks to find work in a wider pool, as in the recursive join, but not one
    // for each worker.
    Rule {
        scenarios: &[RECURSIVE_SCOPE],
        what: "lines are touched by a typical worker",
        count: |row| row.worker_touches.median,
        limit: |narrowest| 3 * narrowest.worker_touches.median,
    },
];

/// A sentence for each rule that a row breaks. Each scenario's rows start with the narrowest.
pub fn violations(rows: &[Row]) -> Vec<String> {
    let mut violations = Vec::new();
    for rows in rows.chunk_by(|one, next| one.scenario == next.scenario) {
        let name = rows[0].scenario;
        for rule in RULES.iter().filter(|rule| rule.scenarios.contains(&name)) {
            let limit = (rule.limit)(&rows[0]);
            for row in rows.iter().filter(|row| (rule.count)(row) > limit) {
                let (cores, count, what) = (row.cores, (rule.count)(row), rule.what);
                violations.push(format!(
                    "in '{name}' on {cores} cores, {count} {what}; the limit is {limit}"
                ));
            }
        }
    }
    violations
}
