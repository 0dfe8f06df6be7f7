//! `y = a × x` for a sparse matrix whose rows differ widely in length.

/// A cache line of `y`. The pool evens out the blocks' costs, so they need no balancing.
pub const BLOCK_ROWS: usize = 16;

/// A square matrix in compressed sparse rows.
pub struct Sparse {
    /// Where each row starts in `entries`, and then where the last ends.
    starts: Vec<usize>,
    /// The column and the value of each entry.
    entries: Vec<(u32, f32)>,
}

impl Sparse {
    /// The k-th longest row has k<sup>−0.8</sup> of the longest one's entries, and the shortest has
    /// four. The longest come first, as in a graph whose nodes are sorted by degree.
    pub fn power_law(size: usize) -> Self {
        let (mut starts, mut entries, mut random) = (vec![0], Vec::new(), 1_u64);
        for rank in 1..=size {
            let len = 4.0 * (size as f64 / rank as f64).powf(0.8);
            for _ in 0..size.min(len as usize) {
                random = random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                let column = (random >> 32) % size as u64;
                entries.push((column as u32, 1.0 / rank as f32));
            }
            starts.push(entries.len());
        }
        Self { starts, entries }
    }

    pub fn parallel(&self, x: &[f32], y: &mut [f32]) {
        forkpool::parallelize_chunks_mut(y, BLOCK_ROWS, move |index, y| self.block(x, index, y));
    }

    pub fn serial(&self, x: &[f32], y: &mut [f32]) {
        for (index, y) in y.chunks_mut(BLOCK_ROWS).enumerate() {
            self.block(x, index, y);
        }
    }

    #[inline(never)]
    pub fn block(&self, x: &[f32], index: usize, y: &mut [f32]) {
        for (y, row) in y
            .iter_mut()
            .zip(self.starts[index * BLOCK_ROWS..].windows(2))
        {
            let entries = self.entries[row[0]..row[1]].iter();
            *y = entries.map(|&(column, a)| a * x[column as usize]).sum();
        }
    }
}
