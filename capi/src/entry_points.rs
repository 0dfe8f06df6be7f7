//! The loops of `pthreadpool.h`, generated from one table.
//!
//! # Safety
//!
//! Each takes a handle that is null or live, and a task that any thread may call with `context`,
//! several at once.
#![allow(unsafe_code)]

use std::ffi::c_void;

use crate::boundary::{fail, no_unwind};
use crate::grid_loop::GridLoop;
use crate::handle::Pthreadpool;

/// A task's first argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct TaskContext(*mut c_void);

// SAFETY: it is only handed to the task, which the client offers to all threads.
unsafe impl Sync for TaskContext {}

/// Defines one entry point. Both it and its task take their arguments in a fixed order:
///
/// - the entry point: handle, task, context, default and highest uarch, ranges, tile sizes, flags;
/// - the task: context, uarch, thread, first indices, lengths on the tiled axes.
macro_rules! entry_point {
    (
        $name:ident $piece:ident ($($whole:ident)*; $($tiled:ident / $tile:ident)*)
        [$(uarch $uarch:ident)? $(,)? $(thread $thread:ident)?] [$(flags $flags:ident)?]
    ) => {
        #[no_mangle]
        unsafe extern "C" fn $name(
            handle: Option<&Pthreadpool>,
            task: Option<
                unsafe extern "C-unwind" fn(
                    TaskContext,
                    $($uarch,)?
                    $($thread,)?
                    $($whole: usize,)*
                    $($tiled: usize,)*
                    $($tile: usize,)*
                ),
            >,
            context: TaskContext,
            $(default_uarch: $uarch, _highest_uarch: $uarch,)?
            $($whole: usize,)*
            $($tiled: usize,)*
            $($tile: usize,)*
            $(flags: $flags,)?
        ) {
            no_unwind(move || {
                let flags = 0 $(| flags as $flags)?;
                let ranges = [$($whole,)* $($tiled,)*];
                let tile = [$(untiled!($whole),)* $($tile,)*];
                let address = task.map_or(0, |task| task as usize);
                // SAFETY: the flags and the task come from the same client.
                let Some(grid) = (unsafe { GridLoop::new(handle, address, flags, ranges, tile) }) else {
                    return;
                };
                let Some(task) = task else {
                    fail("forkpool: a pthreadpool loop has a null task\n");
                };
                grid.$piece(move |_thread, [$($whole,)* $($tiled,)*], [.., $($tile,)*]| {
                    // SAFETY: the client vouches for the task and its context.
                    no_unwind(|| unsafe {
                        task(
                            context,
                            $(default_uarch as $uarch,)?
                            $(_thread as $thread,)?
                            $($whole,)*
                            $($tiled,)*
                            $($tile,)*
                        )
                    })
                });
            });
        }
    };
}

macro_rules! untiled {
    ($axis:ident) => {
        1
    };
}

/// A row is a name, the method of [`GridLoop`] that cuts the grid, the whole axes and the tiled ones,
/// and the indices that the task gets besides, with their types.
macro_rules! table {
    ($flags:tt $($name:ident $piece:ident $axes:tt $indices:tt;)*) => {
        $(entry_point!($name $piece $axes $indices $flags);)*
    };
}

table! {
    [flags u32]

    pthreadpool_parallelize_1d cells (i;) [];
    pthreadpool_parallelize_1d_with_thread cells (i;) [thread usize];
    pthreadpool_parallelize_1d_with_uarch cells (i;) [uarch u32];
    pthreadpool_parallelize_1d_tile_1d tiles (; i/ti) [];
    pthreadpool_parallelize_1d_tile_1d_dynamic strips (; i/ti) [];
    pthreadpool_parallelize_1d_tile_1d_dynamic_with_thread strips (; i/ti) [thread u32];
    pthreadpool_parallelize_1d_tile_1d_dynamic_with_uarch_with_thread strips (; i/ti) [uarch u32, thread usize];

    pthreadpool_parallelize_2d cells (i j;) [];
    pthreadpool_parallelize_2d_with_thread cells (i j;) [thread usize];
    pthreadpool_parallelize_2d_tile_1d tiles (i; j/tj) [];
    pthreadpool_parallelize_2d_tile_1d_with_uarch tiles (i; j/tj) [uarch u32];
    pthreadpool_parallelize_2d_tile_1d_with_uarch_with_thread tiles (i; j/tj) [uarch u32, thread usize];
    pthreadpool_parallelize_2d_tile_1d_dynamic strips (i; j/tj) [];
    pthreadpool_parallelize_2d_tile_1d_dynamic_with_thread strips (i; j/tj) [thread u32];
    pthreadpool_parallelize_2d_tile_1d_dynamic_with_uarch_with_thread strips (i; j/tj) [uarch u32, thread usize];
    pthreadpool_parallelize_2d_tile_2d tiles (; i/ti j/tj) [];
    pthreadpool_parallelize_2d_tile_2d_with_uarch tiles (; i/ti j/tj) [uarch u32];
    pthreadpool_parallelize_2d_tile_2d_dynamic strips_either_way (; i/ti j/tj) [];
    pthreadpool_parallelize_2d_tile_2d_dynamic_with_thread strips_either_way (; i/ti j/tj) [thread u32];
    pthreadpool_parallelize_2d_tile_2d_dynamic_with_uarch strips_either_way (; i/ti j/tj) [uarch u32];

    pthreadpool_parallelize_3d cells (i j k;) [];
    pthreadpool_parallelize_3d_tile_1d tiles (i j; k/tk) [];
    pthreadpool_parallelize_3d_tile_1d_with_thread tiles (i j; k/tk) [thread usize];
    pthreadpool_parallelize_3d_tile_1d_with_uarch tiles (i j; k/tk) [uarch u32];
    pthreadpool_parallelize_3d_tile_1d_with_uarch_with_thread tiles (i j; k/tk) [uarch u32, thread usize];
    pthreadpool_parallelize_3d_tile_1d_dynamic strips (i j; k/tk) [];
    pthreadpool_parallelize_3d_tile_1d_dynamic_with_thread strips (i j; k/tk) [thread u32];
    pthreadpool_parallelize_3d_tile_1d_dynamic_with_uarch_with_thread strips (i j; k/tk) [uarch u32, thread usize];
    pthreadpool_parallelize_3d_tile_2d tiles (i; j/tj k/tk) [];
    pthreadpool_parallelize_3d_tile_2d_with_uarch tiles (i; j/tj k/tk) [uarch u32];
    pthreadpool_parallelize_3d_tile_2d_dynamic strips_either_way (i; j/tj k/tk) [];
    pthreadpool_parallelize_3d_tile_2d_dynamic_with_thread strips_either_way (i; j/tj k/tk) [thread u32];
    pthreadpool_parallelize_3d_tile_2d_dynamic_with_uarch strips_either_way (i; j/tj k/tk) [uarch u32];

    pthreadpool_parallelize_4d cells (i j k l;) [];
    pthreadpool_parallelize_4d_tile_1d tiles (i j k; l/tl) [];
    pthreadpool_parallelize_4d_tile_2d tiles (i j; k/tk l/tl) [];
    pthreadpool_parallelize_4d_tile_2d_with_uarch tiles (i j; k/tk l/tl) [uarch u32];
    pthreadpool_parallelize_4d_tile_2d_dynamic strips_either_way (i j; k/tk l/tl) [];
    pthreadpool_parallelize_4d_tile_2d_dynamic_with_uarch strips_either_way (i j; k/tk l/tl) [uarch u32];

    pthreadpool_parallelize_5d cells (i j k l m;) [];
    pthreadpool_parallelize_5d_tile_1d tiles (i j k l; m/tm) [];
    pthreadpool_parallelize_5d_tile_2d tiles (i j k; l/tl m/tm) [];

    pthreadpool_parallelize_6d cells (i j k l m n;) [];
    pthreadpool_parallelize_6d_tile_1d tiles (i j k l m; n/tn) [];
    pthreadpool_parallelize_6d_tile_2d tiles (i j k l; m/tm n/tn) [];
}

table! {
    []

    pthreadpool_compute_1d cells (i;) [];
    pthreadpool_compute_1d_tiled tiles (; i/ti) [];
    pthreadpool_compute_2d cells (i j;) [];
    pthreadpool_compute_2d_tiled tiles (; i/ti j/tj) [];
    pthreadpool_compute_3d_tiled tiles (; i/ti j/tj k/tk) [];
    pthreadpool_compute_4d_tiled tiles (; i/ti j/tj k/tk l/tl) [];
}
