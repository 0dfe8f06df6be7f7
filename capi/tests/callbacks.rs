//! Every entry point of the shared library makes the callbacks that the interface describes.
#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

mod support;

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use support::c::{thread_id, YIELD_WORKERS};
use support::entry_points::{Callback, EntryPoint, Library, Piece, Pool, Shape, DEFAULT_UARCH};
use support::machine::{need, our_library, system_library};
use support::{fork, in_child, isolated, run_isolated, wait_until, Ending, Random};

const DISABLE_DENORMALS: u32 = 1;

fn ours() -> Library {
    Library::open(&our_library())
}

fn shape(entry: &EntryPoint, mut axis: impl FnMut() -> (usize, usize)) -> Shape {
    let (ranges, mut tile): (Vec<_>, Vec<_>) = (0..entry.axes).map(|_| axis()).unzip();
    tile[..entry.axes - entry.tiled].fill(1);
    Shape { ranges, tile }
}

/// Up to some hundreds of cells; now and then none, or fewer than a tile.
fn random_shape(entry: &EntryPoint, random: &mut Random) -> Shape {
    let longest = [300, 24, 9, 6, 5, 4][entry.axes - 1];
    shape(entry, || {
        let range = (1 + random.below(longest)) * usize::from(random.below(30) != 0);
        let largest = [2, 5, longest + 2][random.below(3)];
        (range, 1 + random.below(largest))
    })
}

/// The tiles of a box, from one plain loop for each axis.
fn nested_loops(within: &Piece, tile: &[usize]) -> Vec<Piece> {
    let mut pieces = vec![within.clone()];
    for (axis, &tile) in tile.iter().enumerate() {
        let end = within.start[axis] + within.size[axis];
        for mut piece in std::mem::take(&mut pieces) {
            for start in (within.start[axis]..end).step_by(tile) {
                (piece.start[axis], piece.size[axis]) = (start, tile.min(end - start));
                pieces.push(piece.clone());
            }
        }
    }
    pieces
}

fn tiles_of(shape: &Shape) -> Vec<Piece> {
    let start = vec![0; shape.ranges.len()];
    let size = shape.ranges.clone();
    nested_loops(&Piece { start, size }, &shape.tile)
}

#[track_caller]
fn assert_like_nested_loops(pool: &Pool, entry: &EntryPoint, shape: &Shape) {
    let mut tiles = Vec::new();
    for Callback {
        piece,
        uarch,
        thread,
    } in pool.record(entry, shape, 0)
    {
        assert_eq!(uarch.unwrap_or(DEFAULT_UARCH), DEFAULT_UARCH, "{entry:?}");
        assert!(thread.unwrap_or(0) < pool.threads, "{entry:?}");
        assert!(!piece.size.contains(&0), "{entry:?} {shape:?}");
        match entry.is("dynamic") {
            true => tiles.extend(nested_loops(&piece, &shape.tile)),
            false => tiles.push(piece),
        }
    }
    // One thread also keeps the order.
    if pool.threads > 1 {
        tiles.sort();
    }
    assert_eq!(tiles, tiles_of(shape), "{entry:?} {shape:?}");
}

/// Runs a loop whose first callback waits for all the others, and calls `task` in each.
fn run_with_first_waiting(pool: &Pool, entry: &EntryPoint, flags: u32, task: impl Fn() + Sync) {
    let shape = shape(entry, || (if entry.axes < 3 { 20 } else { 3 }, 2));
    let others = tiles_of(&shape).len() - 1;
    let (caller, done) = (thread_id(), AtomicUsize::new(0));
    pool.run(
        entry,
        &shape,
        flags,
        |Callback { piece, thread, .. }| {
            task();
            let first = piece.start.iter().all(|&start| start == 0);
            assert_eq!(thread_id() == caller, first, "{entry:?}");
            assert!(thread.map_or(true, |thread| (thread == 0) == first
                && thread < pool.threads));
            if first {
                wait_until(&entry.name, || done.load(SeqCst) == others);
            } else {
                done.fetch_add(nested_loops(&piece, &shape.tile).len(), SeqCst);
            }
        },
    );
    assert_eq!(done.into_inner(), others);
}

#[test]
fn each_shared_entry_point_makes_the_same_callbacks_as_debians() {
    let Some(path) = need("libpthreadpool-dev", system_library("libpthreadpool.so.0")) else {
        return;
    };
    let name = "callbacks::each_shared_entry_point_makes_the_same_callbacks_as_debians";
    run_isolated(name, || {
        let mut random = Random::new(1);
        // Debian's threads are slow on a loaded machine, so they get fewer cases.
        for (our_threads, their_threads, cases) in [(0, 0, 10), (3, 0, 40), (2, 2, 4)] {
            let pools = [
                ours().pool(our_threads),
                Library::open(&path).pool(their_threads),
            ];
            for entry in EntryPoint::shared() {
                for _ in 0..cases {
                    let shape = random_shape(&entry, &mut random);
                    // With threads, Debian's fails an assertion on an empty grid.
                    if their_threads > 0 && shape.ranges.contains(&0) {
                        continue;
                    }
                    let [ours, theirs] = pools.each_ref().map(|pool| {
                        let mut callbacks = pool.record(&entry, &shape, YIELD_WORKERS);
                        callbacks.sort();
                        callbacks
                    });
                    assert_eq!(ours, theirs, "{entry:?} {shape:?}");
                }
            }
        }
    });
}

isolated! {
    fn every_entry_point_makes_the_callbacks_of_nested_loops() {
        let mut random = Random::new(2);
        assert_eq!(EntryPoint::all().len(), 51);
        for pool in [0, 1, 2, 5].map(|threads| ours().pool(threads)) {
            for entry in EntryPoint::all() {
                for _ in 0..15 {
                    assert_like_nested_loops(&pool, &entry, &random_shape(&entry, &mut random));
                }
            }
        }
    }

    fn the_first_item_may_wait_for_all_the_others_in_every_entry_point() {
        for pool in [2, 4].map(|threads| ours().pool(threads)) {
            for entry in EntryPoint::all() {
                run_with_first_waiting(&pool, &entry, 0, || ());
            }
        }
    }

    fn every_entry_point_works_in_a_child_on_its_parents_handle() {
        let pool = ours().pool(2);
        run_with_first_waiting(&pool, &EntryPoint::named("1d"), 0, || ());
        in_child(|| {
            for entry in EntryPoint::all() {
                run_with_first_waiting(&pool, &entry, 0, || ());
                for range in 0..4 {
                    assert_like_nested_loops(&pool, &entry, &shape(&entry, || (range, 2)));
                }
            }
        });
    }

    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn the_denormals_flag_acts_on_every_thread_for_that_call_alone() {
        let flushes = || black_box(black_box(f32::MIN_POSITIVE) / black_box(4.0)).to_bits() == 0;
        let (pool, null) = (ours().pool(2), ours().pool(0));
        for entry in EntryPoint::all() {
            for flags in [DISABLE_DENORMALS, 0] {
                let expected = flags != 0 && !entry.is("compute");
                let check = || assert_eq!(flushes(), expected, "{entry:?}");
                run_with_first_waiting(&pool, &entry, flags, check);
                null.run(&entry, &shape(&entry, || (1, 1)), flags, |_| check());
                assert!(!flushes());
            }
        }
    }

    fn dynamic_tiles_merge_along_the_last_axis_that_has_several() {
        let calls = |threads, name, ranges: &[usize], tile: &[usize]| {
            let shape = Shape { ranges: ranges.into(), tile: tile.into() };
            ours().pool(threads).record(&EntryPoint::named(name), &shape, 0).len()
        };
        assert_eq!(calls(0, "1d_tile_1d_dynamic", &[1000], &[3]), 1);
        assert_eq!(calls(0, "2d_tile_2d_dynamic", &[10, 1000], &[5, 3]), 2);
        assert_eq!(calls(0, "3d_tile_2d_dynamic", &[2, 1000, 3], &[1, 4, 3]), 2);
    }

    fn a_tile_size_of_zero_counts_as_one() {
        let pool = ours().pool(0);
        for entry in EntryPoint::all() {
            let record = |tile| pool.record(&entry, &shape(&entry, || (2, tile)), 0);
            assert!(!record(0).is_empty());
            assert_eq!(record(0), record(1), "{entry:?}");
        }
    }

    fn ranges_and_tiles_may_reach_size_max() {
        let pool = ours().pool(2);
        for entry in EntryPoint::all() {
            for tile in [usize::MAX, usize::MAX - 1, usize::MAX / 3 + 1] {
                let mut shape = shape(&entry, || (usize::MAX, tile));
                shape.ranges[..entry.axes - entry.tiled].fill(2);
                assert_like_nested_loops(&pool, &entry, &shape);
            }
            // Empty, although the other ranges overflow.
            let mut shape = shape(&entry, || (usize::MAX, 1));
            shape.ranges[entry.axes - 1] = 0;
            assert_eq!(pool.record(&entry, &shape, 0), []);
            pool.run_null_task(&entry, &shape);
        }
    }

    fn a_loop_that_cannot_be_run_aborts_before_any_callback() {
        let (pool, entry) = (ours().pool(2), EntryPoint::named("2d"));
        let too_many = shape(&entry, || (1 << 32, 1));
        let overflow = fork(|| pool.run(&entry, &too_many, 0, |_| std::process::exit(1)));
        assert_eq!(overflow.wait(), Ending::Signaled(libc::SIGABRT));
        let no_task = fork(|| pool.run_null_task(&entry, &shape(&entry, || (2, 1))));
        assert_eq!(no_task.wait(), Ending::Signaled(libc::SIGABRT));
    }
}
