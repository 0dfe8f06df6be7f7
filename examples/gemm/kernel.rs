//! `c = a × b` for square matrices, in 2-D tiles of `c`.

use forkpool::{over, tiles_mut};

pub const TILE_ROWS: usize = 8;
pub const TILE_COLUMNS: usize = 32;

/// The matrix `b`, packed so that a tile reads its columns in one sweep.
pub struct Gemm {
    pub size: usize,
    /// For each column of tiles, its part of every row, padded with zeros.
    panels: Vec<[f32; TILE_COLUMNS]>,
}

impl Gemm {
    pub fn new(b: &[f32], size: usize) -> Self {
        let mut panels = vec![[0.0; TILE_COLUMNS]; size.div_ceil(TILE_COLUMNS) * size];
        for (k, row) in b.chunks(size).enumerate() {
            for (panel, part) in row.chunks(TILE_COLUMNS).enumerate() {
                panels[panel * size + k][..part.len()].copy_from_slice(part);
            }
        }
        Self { size, panels }
    }

    pub fn parallel(&self, a: &[f32], c: &mut [f32]) {
        let n = self.size;
        over(tiles_mut(c, [n, n], n, [TILE_ROWS, TILE_COLUMNS])).for_each(move |mut tile| {
            let [rows, columns] = tile.ranges();
            for (row, out) in rows.zip(tile.rows_mut()) {
                self.tile_row(&a[row * n..][..n], columns.start, out);
            }
        });
    }

    pub fn serial(&self, a: &[f32], c: &mut [f32]) {
        let band = TILE_ROWS * self.size;
        for (a, c) in a.chunks(band).zip(c.chunks_mut(band)) {
            self.band(a, c);
        }
    }

    /// Computes some whole rows of `c` from the same rows of `a`, tile by tile.
    pub fn band(&self, a: &[f32], c: &mut [f32]) {
        let n = self.size;
        for column in (0..n).step_by(TILE_COLUMNS) {
            for (a, c) in a.chunks(n).zip(c.chunks_mut(n)) {
                self.tile_row(a, column, &mut c[column..n.min(column + TILE_COLUMNS)]);
            }
        }
    }

    /// Computes one row of the tile that starts at `column`, with the sums in registers.
    #[inline(never)]
    pub fn tile_row(&self, a_row: &[f32], column: usize, out: &mut [f32]) {
        let panel = &self.panels[column / TILE_COLUMNS * self.size..];
        let mut sums = [0.0; TILE_COLUMNS];
        for (a, b) in a_row.iter().zip(panel) {
            for (sum, b) in sums.iter_mut().zip(b) {
                *sum += a * b;
            }
        }
        out.copy_from_slice(&sums[..out.len()]);
    }
}
