//! The environment variables with which a worker starts.

use std::ffi::{CStr, OsString};

use crate::process::thread_share_variables;
use crate::sys;

/// By default glibc returns a batch's samples to the kernel as they are freed, and the page faults
/// of getting them back take longer than making them. These have it keep them for the next batch.
const KEEP_HEAP: [(&CStr, usize); 2] = [
    (c"MALLOC_MMAP_THRESHOLD_", 32 << 20),
    (c"MALLOC_TRIM_THRESHOLD_", 512 << 20),
];

/// What worker `id` of `workers` gets, unless the loader's settings say otherwise.
pub(super) fn defaults(id: usize, workers: usize) -> Vec<(OsString, OsString)> {
    let threads = crate::thread_count();
    let share = (threads / workers + usize::from(id < threads % workers)).max(1);
    (KEEP_HEAP.into_iter())
        .filter(|(name, _)| sys::env::get(name).is_none())
        .map(|(name, value)| {
            (
                name.to_string_lossy().as_ref().into(),
                value.to_string().into(),
            )
        })
        .chain(thread_share_variables(share))
        .collect()
}
