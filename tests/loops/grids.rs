//! Grids and their tiles hand out each cell once.

use std::array::from_fn;

use forkpool::{dynamic_tiles, grid, indices, tiles, Pool, Tile};

use crate::cases::{assert_panics, cases, cells, Case};
use crate::support::isolated;

const MAX: usize = usize::MAX;

/// Calls `$check::<N>(case, longest_axis)` for 1 to 6 axes.
macro_rules! in_every_dimension {
    ($check:ident) => {
        cases(20, |case| {
            $check::<1>(case, 500);
            $check::<2>(case, 30);
            $check::<3>(case, 10);
            $check::<4>(case, 6);
            $check::<5>(case, 5);
            $check::<6>(case, 4);
        })
    };
}

/// Mostly without an empty axis, however many axes there are.
fn extents<const N: usize>(case: &mut Case<'_>, most: usize) -> [usize; N] {
    let least = usize::from(case.random.below(6) != 0);
    from_fn(|_| case.extent(most).max(least))
}

fn check_grid<const N: usize>(case: &mut Case<'_>, most: usize) {
    let extents = extents::<N>(case, most);
    let expected = cells(extents.map(|extent| 0..extent));
    assert_eq!(grid(extents).len(), expected.len());
    assert_eq!(grid(extents).is_empty(), expected.is_empty());
    assert_eq!(case.gather(grid(extents), Vec::from), expected);
    let numbered = case.gather(grid(extents).enumerate(), |(i, cell)| (i, cell.to_vec()));
    assert!(numbered.into_iter().eq(expected.into_iter().enumerate()));
}

fn assert_cover<const N: usize>(parts: Vec<Vec<Vec<usize>>>, extents: [usize; N]) {
    assert!(parts.iter().all(|part| !part.is_empty()));
    let mut covered = parts.concat();
    covered.sort();
    assert_eq!(covered, cells(extents.map(|extent| 0..extent)));
}

/// The cells of a tile that is aligned, and whole on its first `exact` axes.
fn cells_of<const N: usize>(
    tile: Tile<N>,
    extents: [usize; N],
    size: [usize; N],
    exact: usize,
) -> Vec<Vec<usize>> {
    for (axis, range) in tile.ranges().into_iter().enumerate() {
        assert_eq!(range.start, tile.start()[axis]);
        assert_eq!(range.len(), tile.size()[axis]);
        assert_eq!(range.start % size[axis], 0);
        assert!(range.end % size[axis] == 0 || range.end == extents[axis]);
        assert!(axis >= exact || range.len() <= size[axis]);
    }
    cells(tile.ranges())
}

fn check_tiles<const N: usize>(case: &mut Case<'_>, most: usize) {
    let (extents, size) = (extents::<N>(case, most), from_fn(|_| case.size(3)));
    let cells = |tile| cells_of(tile, extents, size, N);
    let parts = case.gather(tiles(extents, size), cells);
    assert_eq!(
        case.over(tiles(extents, size).enumerate())
            .collect(|(_, tile)| cells(tile)),
        parts
    );
    assert_cover(parts, extents);
}

fn check_dynamic_tiles<const N: usize>(case: &mut Case<'_>, most: usize) {
    let (extents, size) = (extents::<N>(case, most), from_fn(|_| case.size(3)));
    let cells = |tile| cells_of(tile, extents, size, N - 1);
    assert_cover(case.gather(dynamic_tiles(extents, size), cells), extents);
}

/// Asserts that the sorted `(start, len)` pairs cover `0..end` once.
fn assert_abut(pieces: impl IntoIterator<Item = (usize, usize)>, end: usize) {
    let reached = pieces.into_iter().fold(0, |next, (start, len)| {
        assert_eq!(start, next);
        start + len
    });
    assert_eq!(reached, end);
}

isolated! {
    fn each_index_runs_once() {
        cases(40, |case| {
            let count = case.extent(3000);
            assert!(case.gather(indices(count), |i| i).into_iter().eq(0..count));
        });
    }

    fn each_cell_of_a_grid_runs_once() {
        in_every_dimension!(check_grid);
    }

    fn tiles_cover_a_grid_once() {
        in_every_dimension!(check_tiles);
    }

    fn dynamic_tiles_cover_a_grid_once() {
        in_every_dimension!(check_dynamic_tiles);
    }

    fn dynamic_tiles_merge_as_far_as_a_claim_and_a_line_reach() {
        let seen = std::sync::Mutex::new(Vec::new());
        Pool::new(1)
            .unwrap()
            .over(dynamic_tiles([3, 10], [2, 4]))
            .for_each(|tile| seen.lock().unwrap().push(tile.ranges()));
        assert_eq!(seen.into_inner().unwrap(), [[0..2, 0..10], [2..3, 0..10]]);
    }

    fn tiles_reach_the_largest_extents() {
        cases(10, |case| {
            let extent = MAX - case.random.below(3);
            let size = MAX / (1 + case.random.below(40)) - case.random.below(2);
            let pieces = case.gather(tiles([extent], [size]), |tile| {
                (tile.start()[0], tile.size()[0])
            });
            assert_abut(pieces, extent);
            let corners = case
                .over(tiles([MAX; 2], [MAX - 1; 2]))
                .collect(|tile| tile.ranges());
            assert_eq!(corners[3], [MAX - 1..MAX, MAX - 1..MAX]);
        });
    }

    fn dynamic_tiles_merge_even_when_a_call_costs_the_same_for_any_length() {
        let slow = |_| std::thread::sleep(std::time::Duration::from_micros(200));
        // Tile by tile, this would take hours.
        Pool::new(2).unwrap().over(dynamic_tiles([1 << 30], [1])).for_each(slow);
    }

    fn dynamic_tiles_reach_the_largest_counts() {
        cases(3, |case| {
            case.grain = [1, 3, MAX / 5, MAX - 1][case.random.below(4)];
            let line = MAX / 3;
            let flatten =
                |tile: Tile<2>| (tile.start()[0] * line + tile.start()[1], tile.size()[1]);
            assert_abut(case.gather(dynamic_tiles([3, line], [1, 1]), flatten), MAX);
            assert_abut(case.gather(dynamic_tiles([1, MAX], [1, 2]), flatten), MAX);
        });
    }
}

#[test]
fn a_size_that_overflows_is_refused() {
    assert_panics("overflows", || grid([MAX, 2]));
    assert_panics("overflows", || grid([1 << (usize::BITS / 2); 2]));
    assert_panics("overflows", || tiles([MAX, MAX], [2, 2]));
    assert_panics("overflows", || dynamic_tiles([3, MAX], [1, 2]));
}

#[test]
fn an_empty_axis_empties_a_grid_of_any_size() {
    assert!(grid([MAX, MAX, 0]).is_empty());
    assert!(tiles([0, MAX, MAX], [1; 3]).is_empty());
}

#[test]
fn a_tile_size_of_zero_is_refused() {
    assert_panics("must not be zero", || tiles([4, 4], [1, 0]));
    assert_panics("must not be zero", || dynamic_tiles([0], [0]));
}
