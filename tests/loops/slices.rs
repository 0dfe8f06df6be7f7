//! The pieces of a slice are those of the standard iterators, so none overlaps another.

use std::cell::Cell;
use std::mem::MaybeUninit;

use forkpool::{chunks, chunks_mut, elements, elements_mut, grid, indices};

use crate::cases::{assert_panics, cases};
use crate::support::isolated;

pub fn place<T>(piece: &[T]) -> (usize, usize) {
    (piece.as_ptr() as usize, piece.len())
}

isolated! {
    fn exact_chunks_are_those_of_the_serial_iterator() {
        cases(40, |case| {
            let (mut data, len) = (vec![0_u8; case.extent(500)], case.size(20));
            let place = |chunk: &[u8]| (chunk.as_ptr() as usize, chunk.len());
            let expected: Vec<_> = data.chunks_exact(len).map(place).collect();
            let source = forkpool::chunks_exact(&data, len);
            assert_eq!(case.over(source).collect(place), expected);

            case.over(forkpool::chunks_exact_mut(&mut data, len))
                .for_each(|chunk| chunk.iter_mut().for_each(|x| *x += 1));
            let (covered, remainder) = data.split_at(expected.len() * len);
            assert!(covered.iter().all(|&x| x == 1) && remainder.iter().all(|&x| x == 0));
        });
        assert_panics("must not be zero", || forkpool::chunks_exact(&[1], 0));
    }

    fn each_element_is_lent_once() {
        cases(30, |case| {
            let mut data: Vec<usize> = (0..case.extent(2000)).collect();
            assert_eq!(case.gather(elements(&data), |&x| x), data);
            case.over(elements_mut(&mut data)).for_each(|x| *x += 1);
            assert!(data.iter().copied().eq(1..=data.len()));
        });
    }

    fn chunks_are_those_of_a_serial_loop() {
        cases(50, |case| {
            let (mut data, len) = (vec![0_u16; case.extent(2000)], case.size(40));
            let expected: Vec<_> = data.chunks(len).map(place).collect();
            assert_eq!(case.gather(chunks(&data, len), place), expected);
            assert_eq!(
                case.gather(chunks_mut(&mut data, len), |chunk| place(chunk)),
                expected
            );
        });
    }

    fn zips_pair_the_items_of_one_number() {
        cases(30, |case| {
            let (rows, columns) = (case.extent(20), case.extent(20));
            let count = rows * columns;
            let input: Vec<usize> = (0..count).collect();
            let (mut wide, mut narrow) = (vec![0; 3 * count], vec![0; count]);
            let outputs = chunks_mut(&mut wide, 3).zip(elements_mut(&mut narrow));
            let inputs = elements(&input).zip(grid([rows, columns])).enumerate();
            case.over(outputs.zip(inputs)).for_each(
                |((wide, narrow), (i, (&x, [row, column])))| {
                    wide.copy_from_slice(&[i, x, row * columns + column]);
                    *narrow += x;
                },
            );
            assert!(wide.into_iter().eq((0..count).flat_map(|i| [i; 3])));
            assert_eq!(narrow, input);
        });
    }

    fn zero_sized_elements_are_counted_like_any_others() {
        cases(10, |case| {
            let mut units = vec![(); case.extent(500)];
            assert_eq!(
                case.gather(elements_mut(&mut units), |_| ()).len(),
                units.len()
            );

            let mut longest = [(); usize::MAX];
            let len = usize::MAX / (1 + case.random.below(30)) - case.random.below(2);
            let expected: Vec<_> = longest.chunks(len).map(<[()]>::len).collect();
            assert_eq!(
                case.over(chunks_mut(&mut longest, len))
                    .collect(|chunk| chunk.len()),
                expected
            );
        });
    }

    fn outputs_may_be_uninitialised() {
        cases(10, |case| {
            let count = case.extent(300);
            let mut output = Vec::<String>::with_capacity(count);
            let places: &mut [MaybeUninit<String>] = &mut output.spare_capacity_mut()[..count];
            let written = case
                .over(elements_mut(places).enumerate())
                .collect(|(i, place)| place.write(i.to_string()));
            let strings = written.into_iter().map(std::mem::take);
            assert!(strings.eq((0..count).map(|i| i.to_string())));
        });
    }

    fn mutable_elements_need_not_be_sync() {
        cases(2, |case| {
            let mut data = vec![Cell::new(1); 100];
            case.over(chunks_mut(&mut data, 1))
                .for_each(|cell| cell[0].set(2));
            assert_eq!(data, vec![Cell::new(2); 100]);
        });
    }
}

#[test]
fn unequal_lengths_are_refused() {
    assert_panics("3 items with one of 4", || indices(3).zip(indices(4)));
    assert_panics("1 items with one of 0", || {
        elements(&[0]).zip(chunks(&[0; 0], 1))
    });
}

#[test]
fn a_chunk_length_of_zero_is_refused() {
    assert_panics("must not be zero", || chunks(&[0; 0], 0));
    assert_panics("must not be zero", || chunks_mut(&mut [0], 0).len());
}
