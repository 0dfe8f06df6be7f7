//! A stable merge sort, in which both the sorting and the merging are recursive joins.

use forkpool::join;

/// Below this many elements, serial code is quicker than splitting further.
const SERIAL_LEN: usize = 4096;

pub fn sort<T: Copy + Ord + Send + Sync>(data: &mut [T]) {
    sort_into(&mut data.to_vec(), data);
}

/// Sorts `output`, and overwrites `spare`. The two start with the same elements.
fn sort_into<T: Copy + Ord + Send + Sync>(spare: &mut [T], output: &mut [T]) {
    if output.len() <= SERIAL_LEN {
        return output.sort();
    }
    let middle = output.len() / 2;
    let (left, right) = spare.split_at_mut(middle);
    let (left_spare, right_spare) = output.split_at_mut(middle);
    join(
        || sort_into(left_spare, left),
        || sort_into(right_spare, right),
    );
    merge(left, right, output);
}

/// Merges two sorted slices. Of equal elements, those of `left` come first.
fn merge<T: Copy + Ord + Send + Sync>(left: &[T], right: &[T], output: &mut [T]) {
    if output.len() <= SERIAL_LEN {
        return merge_serially(left, right, output);
    }
    // Halves the longer input, and cuts the other at the same value.
    let (i, j) = if left.len() >= right.len() {
        let i = left.len() / 2;
        (i, right.partition_point(|x| *x < left[i]))
    } else {
        let j = right.len() / 2;
        (left.partition_point(|x| *x <= right[j]), j)
    };
    let (low, high) = output.split_at_mut(i + j);
    join(
        || merge(&left[..i], &right[..j], low),
        || merge(&left[i..], &right[j..], high),
    );
}

fn merge_serially<T: Copy + Ord>(left: &[T], right: &[T], output: &mut [T]) {
    let (mut i, mut j) = (0, 0);
    while i < left.len() && j < right.len() {
        let from_right = right[j] < left[i];
        output[i + j] = if from_right { right[j] } else { left[i] };
        i += usize::from(!from_right);
        j += usize::from(from_right);
    }
    let rest = if i < left.len() {
        &left[i..]
    } else {
        &right[j..]
    };
    output[i + j..].copy_from_slice(rest);
}
