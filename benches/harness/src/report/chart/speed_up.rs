//! Speed-up over the serial loop, against the size of the job.

use super::svg::{Svg, MARGIN};
use crate::report::{Line, Table};
use crate::{Pool, Role};

const LEFT: f64 = 56.0;
const RIGHT: f64 = 650.0;
const TOP: f64 = 76.0;
const BOTTOM: f64 = 400.0;

const SUBJECT: &str = "stroke='#2f81f7' stroke-width='4' stroke-linejoin='round'";
/// Each is clear on both a white and a dark page.
const COLOURS: [&str; 5] = ["#e8590c", "#2f9e44", "#be4bdb", "#b08800", "#868e96"];
const DASHES: [&str; 3] = ["none", "7 3", "2 3"];

/// Draws the rows whose names start with `prefix`. `None` without the serial loop's time at two sizes.
pub fn draw(table: &Table, prefix: &str, machine: &str) -> Option<String> {
    let lines = table.lines.iter();
    let sizes: Vec<(f64, &Line)> = lines
        .filter(|line| line.row.name.starts_with(prefix))
        .filter_map(|line| Some((line.best(Role::Serial)?.value()?, line)))
        .collect();
    let [(least, _), .., (most, _)] = sizes[..] else {
        return None;
    };
    let mut pools = super::drawn_pools(table);
    pools.retain(|pool| pool.role != Role::Serial);
    let curve = |pool: &Pool| -> Vec<(f64, f64)> {
        let point =
            |&(serial, line): &(f64, &Line)| Some((serial, serial / line.cell(pool)?.value()?));
        sizes.iter().filter_map(point).collect()
    };
    let points = pools.iter().flat_map(|pool| curve(pool));
    let highest = points.map(|point| point.1).fold(1.0, f64::max);
    let step = (highest / 8.0).log2().ceil().exp2();
    let steps = (highest / step).ceil();
    let x = |nanos: f64| LEFT + (RIGHT - LEFT) * (nanos / least).ln() / (most / least).ln();
    let y = |speed_up: f64| BOTTOM - (BOTTOM - TOP) * speed_up / (steps * step);

    let mut svg = Svg::new(
        (RIGHT + 150.0 + MARGIN, BOTTOM + 60.0),
        "Speed-up against the size of the job",
        &format!("{machine}. Below 1×, the serial loop is faster."),
    );
    for speed_up in (0..=steps as u32).map(|index| f64::from(index) * step) {
        svg.rule((LEFT, y(speed_up)), (RIGHT, y(speed_up)));
        svg.text(
            (LEFT - 8.0, y(speed_up)),
            "end faint",
            &format!("{speed_up}×"),
        );
    }
    for power in least.log10().ceil() as usize..=most.log10() as usize {
        let at = x(10_f64.powi(power as i32));
        let unit = ["ns", "µs", "ms", "s"].get(power / 3)?;
        svg.rule((at, TOP), (at, BOTTOM));
        let label = format!("{} {unit}", 10_u32.pow(power as u32 % 3));
        svg.text((at, BOTTOM + 14.0), "middle faint", &label);
    }
    let label = ((LEFT + RIGHT) / 2.0, BOTTOM + 38.0);
    svg.text(label, "middle", "Time of the serial loop");

    // The subject comes first in the key, and is drawn last.
    for (index, pool) in pools.iter().enumerate().rev() {
        let (stroke, class) = match pool.role {
            Role::Subject => (SUBJECT.into(), "strong"),
            _ => (peer_stroke(index.saturating_sub(1)), ""),
        };
        let points = curve(pool).into_iter();
        let points: Vec<_> = points.map(|point| (x(point.0), y(point.1))).collect();
        svg.line(&points, &stroke);
        let key = TOP + 6.0 + 22.0 * index as f64;
        svg.line(&[(RIGHT + 20.0, key), (RIGHT + 50.0, key)], &stroke);
        svg.text((RIGHT + 58.0, key), class, &pool.name);
    }
    Some(svg.finish())
}

fn peer_stroke(index: usize) -> String {
    let colour = COLOURS[index % COLOURS.len()];
    let dashes = DASHES[index / COLOURS.len() % DASHES.len()];
    format!("stroke='{colour}' stroke-width='1.6' stroke-dasharray='{dashes}'")
}
