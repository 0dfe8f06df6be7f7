//! One step of heat flow on a square grid whose edges keep their temperature.

const BAND_ROWS: usize = 4;

pub struct Stencil {
    /// The cells along a side, at least 2.
    pub size: usize,
}

impl Stencil {
    pub fn parallel(&self, grid: &[f32], next: &mut [f32]) {
        forkpool::parallelize_chunks_mut(next, self.band_len(), move |index, out| {
            self.band(grid, index, out);
        });
    }

    pub fn serial(&self, grid: &[f32], next: &mut [f32]) {
        for (index, out) in next.chunks_mut(self.band_len()).enumerate() {
            self.band(grid, index, out);
        }
    }

    pub fn band_len(&self) -> usize {
        BAND_ROWS * self.size
    }

    /// Computes one band of the next grid's rows.
    #[inline(never)]
    pub fn band(&self, grid: &[f32], index: usize, out: &mut [f32]) {
        let n = self.size;
        let row = |y: usize| &grid[y * n..][..n];
        for (y, out) in (index * BAND_ROWS..).zip(out.chunks_exact_mut(n)) {
            if y == 0 || y == n - 1 {
                out.copy_from_slice(row(y));
                continue;
            }
            let (above, here, below) = (row(y - 1), row(y), row(y + 1));
            (out[0], out[n - 1]) = (here[0], here[n - 1]);
            let neighbours = here.windows(3).zip(&above[1..]).zip(&below[1..]);
            for (out, ((here, above), below)) in out[1..].iter_mut().zip(neighbours) {
                *out = 0.2 * (here[0] + here[1] + here[2] + above + below);
            }
        }
    }
}
