//! The parts of an ndarray are those that its own slicing gives, whatever the strides.

use forkpool::{
    array_tiles, array_tiles_mut, axis_chunks, axis_chunks_mut, chunks_mut, over, tiles,
};
use ndarray::{arr0, s, Array, Array2, ArrayD, ArrayRef, ArrayViewD, Axis, Dimension, Slice};

use crate::cases::{assert_panics, cases, cells, Case};
use crate::support::isolated;

/// An array of 1 to 6 axes, some of them reversed, stepped or swapped.
fn strided(case: &mut Case<'_>) -> ArrayD<u8> {
    let axes = 1 + case.random.below(6);
    let (least, most) = (case.random.below(6).min(1), [60, 20, 9, 6, 4, 4][axes - 1]);
    let shape: Vec<_> = (0..axes).map(|_| case.extent(most).max(least)).collect();
    let mut array = ArrayD::zeros(shape);
    for axis in 0..axes {
        let step = [1, 1, -1, 2, -2][case.random.below(5)];
        array.slice_axis_inplace(Axis(axis), Slice::new(0, None, step));
        array.swap_axes(axis, case.random.below(axes));
    }
    array
}

/// The view's shape, and the address of each element.
fn place(view: ArrayViewD<'_, u8>) -> (Vec<usize>, Vec<usize>) {
    let addresses = view.iter().map(|cell| std::ptr::from_ref(cell) as usize);
    (view.shape().to_vec(), addresses.collect())
}

isolated! {
    fn an_array_ref_is_an_argument() {
        fn add<D: Dimension>(output: &mut ArrayRef<i32, D>, input: &ArrayRef<i32, D>) {
            over(axis_chunks_mut(output, Axis(0), 2).zip(axis_chunks(input, Axis(0), 2)))
                .for_each(|(mut output, input)| output += &input);
        }
        let (mut output, input) = (Array2::ones((3, 5)), Array2::from_elem((3, 5), 4));
        add(&mut output, &input);
        assert_eq!(output, Array2::from_elem((3, 5), 5));
        assert_eq!(axis_chunks_mut(&mut *output, Axis(1), 2).len(), 3);
    }

    fn whatever_converts_into_a_view_is_an_argument() {
        fn count<'a, D: Dimension>(array: impl Into<ndarray::ArrayView<'a, u8, D>>) -> usize {
            axis_chunks(array, Axis(0), 2).len()
        }
        let array = Array2::zeros((4, 6));
        assert_eq!(count(&array), 2);
        assert_eq!(axis_chunks::<u8, ndarray::Ix2>(&array, Axis(1), 2).len(), 3);
        assert_eq!(axis_chunks(&vec![0; 5], Axis(0), 2).len(), 3);

        // A nested array has views of one axis and of two. The size or the task says which.
        let mut nested = [[1; 4]; 6];
        assert_eq!(array_tiles_mut(&mut nested, [2, 2]).len(), 6);
        let sum = |rows: ndarray::ArrayView2<'_, i32>| rows.sum();
        assert_eq!(
            over(axis_chunks(&nested, Axis(0), 3)).collect(sum),
            [12, 12]
        );
    }

    fn axis_chunks_are_those_of_the_serial_iterator() {
        cases(60, |case| {
            let mut array = strided(case);
            let (axis, len) = (Axis(case.random.below(array.ndim())), case.size(4));
            let serial = array.axis_chunks_iter(axis, len.min(100));
            let expected: Vec<_> = serial.map(place).collect();
            assert_eq!(
                case.over(axis_chunks(&array, axis, len)).collect(place),
                expected
            );
            let source = axis_chunks_mut(&mut array, axis, len);
            assert_eq!(
                case.over(source).collect(|part| place(part.view())),
                expected
            );
            case.over(axis_chunks_mut(&mut array, axis, len))
                .for_each(|mut part| part += 1);
            assert!(array.iter().all(|&visits| visits == 1));
        });
    }

    fn tiles_are_the_slices_of_a_grid() {
        cases(60, |case| {
            let mut array = strided(case);
            let size: Vec<_> = (0..array.ndim()).map(|_| case.size(3)).collect();
            let counts = array
                .shape()
                .iter()
                .zip(&size)
                .map(|(n, &size)| 0..n.div_ceil(size));
            let slice = |cell: Vec<usize>| {
                place(array.slice_each_axis(|axis| {
                    let (at, size) = (cell[axis.axis.0], size[axis.axis.0]);
                    Slice::from(at * size..axis.len.min((at + 1) * size))
                }))
            };
            let expected: Vec<_> = cells(counts).into_iter().map(slice).collect();
            assert_eq!(
                case.over(array_tiles(&array, &size[..])).collect(place),
                expected
            );
            case.over(array_tiles_mut(&mut array, size))
                .for_each(|mut part| part += 1);
            assert!(array.iter().all(|&visits| visits == 1));
        });
    }

    fn arrays_zip_with_broadcasts_tiles_and_slices() {
        cases(5, |case| {
            let (shape, size) = ([7, 9], [case.size(4), case.size(4)]);
            let (mut output, line) = (Array2::zeros(shape), Array::from_iter(0..9));
            let input = line.broadcast(shape).unwrap();
            let views = array_tiles_mut(output.slice_mut(s![.., ..;-1]), size)
                .zip(array_tiles(input, size));
            case.over(views.zip(tiles(shape, size)))
                .for_each(|((mut output, input), tile)| {
                    assert!(input.row(0).iter().copied().eq(tile.range(1)));
                    output += &input;
                });
            let mut flat = [0; 63];
            case.over(chunks_mut(&mut flat, 9).zip(axis_chunks(&output, Axis(0), 1)))
                .for_each(|(flat, row)| flat.copy_from_slice(row.as_slice().unwrap()));
            assert_eq!(flat[..], [[8, 7, 6, 5, 4, 3, 2, 1, 0]; 7].concat());
        });
    }

    fn the_smallest_and_the_largest_arrays_have_tiles() {
        cases(2, |case| {
            let mut scalar = arr0(1);
            case.over(array_tiles_mut(&mut scalar, ()))
                .for_each(|mut part| part += 1);
            assert_eq!(scalar, arr0(2));

            let most = isize::MAX as usize;
            let source = array_tiles(scalar.broadcast(most).unwrap(), most - 1);
            assert_eq!(case.over(source).collect(|part| part.len()), [most - 1, 1]);

            let mut units = Array2::from_elem((3, 2), ());
            let source = axis_chunks_mut(&mut units, Axis(0), 2);
            assert_eq!(case.over(source).collect(|part| part.len()), [4, 2]);
        });
    }
}

#[test]
fn a_missing_axis_and_a_size_of_zero_are_refused() {
    let array = ArrayD::<u8>::zeros(vec![2, 2]);
    assert_panics("has no axis 2", || axis_chunks(&array, Axis(2), 1));
    assert_panics("must not be zero", || axis_chunks(&array, Axis(1), 0));
    assert_panics("must not be zero", || array_tiles(&array, vec![0, 1]));
    assert_panics("2 axes into tiles of 3", || array_tiles(&array, vec![1; 3]));
}
