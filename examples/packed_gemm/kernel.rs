//! `c = a × b` in two nested loops, with a serial packing step between them.
//!
//! The outer loop takes blocks of columns. Each block packs its part of `b`, and then runs an inner
//! loop over bands of rows, which all read that packed part. A wide product has blocks enough for
//! every thread. A tall one has a single block, so only the inner loop can keep the threads busy.

use forkpool::{chunks, chunks_mut, over, tiles_mut, Scratch, TileMut};

const BLOCK_COLUMNS: usize = 128;
const BAND_ROWS: usize = 16;
/// How many columns' sums are kept in registers.
const LANES: usize = 32;

/// For each `LANES` columns of a block, their part of every row of `b`, padded with zeros.
type Panels = Vec<[f32; LANES]>;

static PANELS: Scratch<Panels> = Scratch::new(Vec::new);

/// The matrices are row-major: `a` is `m` by `k`, and `b` is `k` by `n`. `k` is at least 1.
pub fn multiply([m, k, n]: [usize; 3], a: &[f32], b: &[f32], c: &mut [f32]) {
    let blocks = tiles_mut(c, [m, n], n, [m.max(1), BLOCK_COLUMNS]);
    over(blocks).nested().for_each(|mut block| {
        // The buffer stays this task's while the inner loop runs.
        let mut panels = PANELS.checkout();
        pack(b, n, &block, &mut panels);

        let mut rows: Vec<&mut [f32]> = block.rows_mut().collect();
        let bands = chunks_mut(&mut rows, BAND_ROWS).zip(chunks(a, BAND_ROWS * k));
        over(bands).for_each(|(c_rows, a_rows)| {
            for (c_row, a_row) in c_rows.iter_mut().zip(a_rows.chunks(k)) {
                for (out, panel) in c_row.chunks_mut(LANES).zip(panels.chunks(k)) {
                    row_times_panel(a_row, panel, out);
                }
            }
        });
    });
}

/// Copies the columns of `b` that `block` needs, in the order in which they will be read.
fn pack(b: &[f32], n: usize, block: &TileMut<'_, f32>, panels: &mut Panels) {
    let [_, columns] = block.ranges();
    panels.clear();
    for first in columns.clone().step_by(LANES) {
        let width = LANES.min(columns.end - first);
        panels.extend(b.chunks(n).map(|row| {
            let mut lanes = [0.0; LANES];
            lanes[..width].copy_from_slice(&row[first..first + width]);
            lanes
        }));
    }
}

#[inline(never)]
fn row_times_panel(a_row: &[f32], panel: &[[f32; LANES]], out: &mut [f32]) {
    let mut sums = [0.0; LANES];
    for (a, lanes) in a_row.iter().zip(panel) {
        sums.iter_mut()
            .zip(lanes)
            .for_each(|(sum, b)| *sum += a * b);
    }
    out.copy_from_slice(&sums[..out.len()]);
}
