//! Every row beside every pool, as a grid of ratios coloured by their size.

use super::svg::{Svg, MARGIN};
use crate::report::{Cell, Line, Table};
use crate::Role;

const LABELS: f64 = 180.0;
const TOP: f64 = 102.0;
const WIDTH: f64 = 62.0;
/// The subject's column holds a time, not a ratio.
const SUBJECT_WIDTH: f64 = 76.0;
const HEIGHT: f64 = 24.0;

/// A tile's colour, and the class of the text on it.
type Shade = (&'static str, &'static str);

const NEUTRAL: Shade = ("#e9ecef", "dark");
const FAULT: Shade = ("#41464d", "light");
/// The ratio below which each shade is used, and what it means.
const SCALE: [(f64, Shade, &str); 6] = [
    (0.67, ("#f59e4b", "dark"), "much faster"),
    (0.95, ("#fbd5a8", "dark"), "faster"),
    (1.05, NEUTRAL, "within 5%"),
    (1.5, ("#c9def4", "dark"), "slower"),
    (3.0, ("#86b6e6", "dark"), "1.5 to 3 times"),
    (f64::INFINITY, ("#2c6cb5", "light"), "over 3 times"),
];

pub fn draw(table: &Table, machine: &str) -> Option<String> {
    let pools = super::drawn_pools(table);
    let subject = &pools
        .first()
        .filter(|pool| pool.role == Role::Subject)?
        .name;
    let left = |column: usize| match column {
        0 => LABELS,
        _ => LABELS + SUBJECT_WIDTH + WIDTH * (column - 1) as f64,
    };
    let top = |row: usize| TOP + HEIGHT * row as f64;
    let bottom = top(table.lines.len());
    let mut svg = Svg::new(
        (left(pools.len()).max(790.0) + MARGIN, bottom + 48.0),
        &format!("Each pool's time, as a multiple of {subject}'s"),
        &format!("{machine}. Above 1, {subject} is faster. A figure in brackets does not count."),
    );

    for (column, pool) in pools.iter().enumerate() {
        let (x, width) = (left(column), left(column + 1) - left(column) - 2.0);
        let middle = x + width / 2.0;
        let class = match pool.role {
            Role::Subject => "middle strong",
            _ => "middle small",
        };
        for (line, text) in heading(&pool.name).into_iter().rev().enumerate() {
            svg.text((middle, TOP - 12.0 - 13.0 * line as f64), class, text);
        }
        for (row, line) in table.lines.iter().enumerate() {
            let Some((text, shade)) = line.cell(pool).and_then(|cell| content(line, cell)) else {
                continue;
            };
            svg.tile((x, top(row)), (width, HEIGHT - 2.0), shade.0);
            let class = format!("{class} {}", shade.1);
            svg.text((middle, top(row) + HEIGHT / 2.0 - 1.0), &class, &text);
        }
    }
    for (row, line) in table.lines.iter().enumerate() {
        let y = top(row) + HEIGHT / 2.0 - 1.0;
        svg.text((LABELS - 8.0, y), "end", &line.row.name);
    }

    let mut x = LABELS;
    svg.text((x - 8.0, bottom + 23.0), "end faint", "The pool is");
    for (_, shade, meaning) in SCALE {
        svg.tile((x, bottom + 16.0), (14.0, 14.0), shade.0);
        svg.text((x + 19.0, bottom + 23.0), "faint", meaning);
        x += 34.0 + 6.5 * meaning.len() as f64;
    }
    Some(svg.finish())
}

/// A pool's name, on two lines if it is too long for one.
fn heading(pool: &str) -> Vec<&str> {
    match pool.split_inclusive('-').next() {
        _ if pool.len() <= 9 => vec![pool],
        Some(head) if head != pool => vec![head, &pool[head.len()..]],
        _ => match pool.strip_suffix("pool") {
            Some(head) => vec![head, "pool"],
            None => pool.split_inclusive('_').collect(),
        },
    }
}

fn content(line: &Line, cell: &Cell) -> Option<(String, Shade)> {
    if cell.figure.is_err() {
        return Some((line.show(cell), FAULT));
    }
    if cell.role == Role::Subject {
        return Some((line.show(cell), NEUTRAL));
    }
    let ratio = cell.ratio_to(line.best(Role::Subject)?)?;
    let decimals = usize::from(ratio < 9.95) + usize::from(ratio < 1.995);
    let text = format!("{ratio:.decimals$}");
    Some(match cell.role {
        Role::Unranked => (format!("({text})"), NEUTRAL),
        _ => (text, SCALE.iter().find(|step| ratio <= step.0)?.1),
    })
}
