//! Row-major multi-indices: the coordinates of a grid's cells, with the last axis varying fastest.
//! `C` is an array of `axes` numbers, or one of ndarray's dimensions.

use std::ops::IndexMut;

/// Sets `cell` to the coordinates of cell number `index`. This divides, so a loop calls it once for
/// each run, and reaches the run's other items with [`advance`].
#[inline]
pub(super) fn locate<C>(cell: &mut C, extents: &C, axes: usize, mut index: usize)
where
    C: IndexMut<usize, Output = usize>,
{
    for axis in (1..axes).rev() {
        (index, cell[axis]) = (index / extents[axis], index % extents[axis]);
    }
    if axes > 0 {
        cell[0] = index;
    }
}

/// Moves `cell` by `steps` along the last axis, at most to its end, and carries into the others.
#[inline]
pub(super) fn advance<C>(cell: &mut C, extents: &C, axes: usize, steps: usize)
where
    C: IndexMut<usize, Output = usize>,
{
    if axes > 0 {
        cell[axes - 1] += steps;
    }
    for axis in (1..axes).rev() {
        if cell[axis] < extents[axis] {
            break;
        }
        cell[axis] = 0;
        cell[axis - 1] += 1;
    }
}
