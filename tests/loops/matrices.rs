//! The rows and tiles of a strided matrix cover it once, and leave its padding alone.

use std::mem::MaybeUninit;

use forkpool::{rows, rows_mut, tiles, tiles_mut, Pool};

use crate::cases::{assert_panics, cases, Case};
use crate::slices::place;
use crate::support::isolated;

/// Zeros, a shape and a stride. The data often ends with the last row.
fn matrix(case: &mut Case<'_>) -> (Vec<usize>, [usize; 2], usize) {
    let shape @ [rows, columns] = [case.extent(30), case.extent(30)];
    let stride = columns + case.extent(3);
    let len = rows
        .checked_sub(1)
        .map_or(0, |last| last * stride + columns);
    (vec![0; len + case.extent(2)], shape, stride)
}

isolated! {
    fn rows_start_a_stride_apart() {
        cases(50, |case| {
            let (mut data, shape @ [height, width], stride) = matrix(case);
            let row = |i| match width {
                0 => place(&data[..0]),
                _ => place(&data[i * stride..][..width]),
            };
            let expected: Vec<_> = (0..height).map(row).collect();
            assert_eq!(case.gather(rows(&data, shape, stride), place), expected);
            let source = rows_mut(&mut data, shape, stride);
            assert_eq!(case.over(source).collect(|row| place(row)), expected);
        });
    }

    fn tiles_reach_each_cell_once_by_every_accessor() {
        cases(50, |case| {
            let (mut data, shape, stride) = matrix(case);
            let size = [case.size(7), case.size(7)];
            let source = tiles_mut(&mut data, shape, stride, size).zip(tiles(shape, size));
            case.over(source).for_each(|(mut tile, expected)| {
                assert_eq!(
                    (tile.start(), tile.size()),
                    (expected.start(), expected.size())
                );
                assert_eq!(tile.as_mut_ptr().cast_const(), tile.row(0).as_ptr());
                tile.rows_mut().flatten().for_each(|cell| *cell += 1);
                let [rows, columns] = tile.ranges();
                for (i, row) in rows.enumerate() {
                    for (j, column) in columns.clone().enumerate() {
                        tile.row_mut(i)[j] += row * stride;
                        tile[[i, j]] += column;
                        assert_eq!(tile[[i, j]], tile.row(i)[j]);
                    }
                }
            });
            for (offset, &value) in data.iter().enumerate() {
                let inside = stride > 0 && offset / stride < shape[0] && offset % stride < shape[1];
                assert_eq!(value, if inside { offset + 1 } else { 0 });
            }
        });
    }

    fn a_matrix_may_be_uninitialised_or_zero_sized() {
        cases(3, |case| {
            let mut data = [MaybeUninit::<u8>::uninit(); 11];
            let source = tiles_mut(&mut data, [3, 3], 4, [2, 2]);
            let write = |mut tile: forkpool::TileMut<'_, MaybeUninit<u8>>| {
                tile.rows_mut()
                    .flatten()
                    .map(|cell| *cell.write(1))
                    .sum::<u8>()
            };
            assert_eq!(case.over(source).collect(write), [4, 2, 2, 1]);

            let (mut units, third) = ([(); usize::MAX], usize::MAX / 3);
            let source = tiles_mut(&mut units, [3, third], third, [2, third - 1]);
            let sizes = case.over(source).collect(|tile| tile.size());
            assert_eq!(sizes, [[2, third - 1], [2, 1], [1, third - 1], [1, 1]]);
            let source = rows_mut(&mut units, [2, 1], usize::MAX - 1);
            assert_eq!(case.over(source).collect(|row| row.len()), [1, 1]);
        });
    }

    fn a_tile_cannot_reach_its_neighbours() {
        let (pool, mut data) = (Pool::new(2).unwrap(), [0; 16]);
        let mut tiles = pool
            .over(tiles_mut(&mut data, [4, 4], 4, [2, 2]))
            .collect(|tile| tile);
        assert_panics("outside a tile", || tiles[0][[2, 0]]);
        assert_panics("out of bounds", || tiles[0][[0, 2]] = 1);
        assert_panics("outside a tile", || tiles[0].row_mut(2).len());
    }
}

#[test]
fn a_matrix_that_overlaps_itself_or_overruns_its_data_is_refused() {
    let mut data = [0; 10];
    assert_panics("less than", || rows_mut(&mut data, [2, 4], 3).len());
    assert_panics("less than", || {
        tiles_mut(&mut data, [2, 1], 0, [1, 1]).len()
    });
    assert_panics("must not be zero", || {
        tiles_mut(&mut data, [2, 2], 2, [0, 1]).len()
    });
    for (shape, stride) in [
        ([3, 3], 4),
        ([3, 1], usize::MAX / 2 + 1),
        ([2, 2], usize::MAX),
    ] {
        assert_panics("does not fit", || rows(&data, shape, stride));
    }
}
