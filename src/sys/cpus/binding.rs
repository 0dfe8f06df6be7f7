//! The processors that the process had before an OpenMP runtime bound its main thread.
//!
//! Under `OMP_PROC_BIND` and its like, the runtime confines the main thread to one place, as a
//! member of its own team. GNU's does so as it is loaded, and LLVM's and Intel's on first use.

use std::ffi::{c_int, CStr};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::affinity::{self, MOST_CPUS};
use super::CpuSet;
use crate::sys::env;
use crate::sys::library::{mapped_files, Library};

/// The main thread's mask when this code was loaded. It needs no heap, which `dlclose` would leak.
/// Relaxed, here and below: both are written once, then.
static MASK_AT_LOAD: [AtomicUsize; WORDS] = [const { AtomicUsize::new(0) }; WORDS];
static MAY_BE_BOUND_AT_LOAD: AtomicBool = AtomicBool::new(true);
const WORDS: usize = MOST_CPUS / CpuSet::WORD_BITS;

pub(super) fn remember_mask() {
    let main = affinity::of_main_thread();
    (MASK_AT_LOAD.iter().zip(main.words())).for_each(|(kept, word)| kept.store(word, Relaxed));
    MAY_BE_BOUND_AT_LOAD.store(is_binding_requested(), Relaxed);
}

fn words_at_load() -> impl Iterator<Item = usize> {
    MASK_AT_LOAD.iter().map(|word| word.load(Relaxed))
}

fn mask_at_load() -> CpuSet {
    CpuSet::from_words(&words_at_load().collect::<Vec<_>>())
}

/// The wider set, if `main` is the mask that an OpenMP runtime gave the main thread.
#[inline]
pub(super) fn undo(main: &CpuSet) -> Option<CpuSet> {
    // The usual case, in which a forked child need not even read the environment.
    let mut now = main.words();
    let is_unchanged = words_at_load().all(|word| word == now.next().unwrap_or(0));
    if is_unchanged && !MAY_BE_BOUND_AT_LOAD.load(Relaxed) {
        return None;
    }
    ask_runtimes(main)
}

#[cold]
fn ask_runtimes(main: &CpuSet) -> Option<CpuSet> {
    if !is_binding_requested() {
        return None;
    }
    // Python's wheels carry copies with names like `libgomp-a34b3233.so.1`.
    let from_gnu = (mapped_files(&["libgomp"]).ok()?.iter())
        .filter_map(|path| Library::if_loaded(path))
        .filter_map(|runtime| before_gnu(&runtime, main))
        .max_by_key(CpuSet::len);
    let has_llvm = !mapped_files(&["libomp.", "libomp-", "libiomp"])
        .ok()?
        .is_empty();
    from_gnu.or_else(|| has_llvm.then(|| before_llvm(main)).flatten())
}

fn is_binding_requested() -> bool {
    const VARIABLES: [&CStr; 4] = [
        c"OMP_PROC_BIND",
        c"OMP_PLACES",
        c"GOMP_CPU_AFFINITY",
        c"KMP_AFFINITY",
    ];
    let mut values = VARIABLES.into_iter().filter_map(env::get);
    values.any(|value| !value.trim_ascii().eq_ignore_ascii_case(b"false"))
}

/// GNU's runtime binds the main thread to the first of its places, and tells how many processors
/// the process had. Asking changes nothing.
fn before_gnu(runtime: &Library, main: &CpuSet) -> Option<CpuSet> {
    // SAFETY: the OpenMP specification gives the functions these types.
    let (processors, places, size_of_place, ids_of_place) = unsafe {
        (
            runtime.function::<extern "C" fn() -> c_int>(c"omp_get_num_procs")?,
            runtime.function::<extern "C" fn() -> c_int>(c"omp_get_num_places")?,
            runtime.function::<extern "C" fn(c_int) -> c_int>(c"omp_get_place_num_procs")?,
            runtime
                .function::<unsafe extern "C" fn(c_int, *mut c_int)>(c"omp_get_place_proc_ids")?,
        )
    };
    let place = |index| {
        let mut ids = vec![0; size_of_place(index).max(0) as usize];
        // SAFETY: there is room for the number of ids that the runtime gave.
        unsafe { ids_of_place(index, ids.as_mut_ptr()) };
        (ids.into_iter().map(|id| id as usize)).filter(|&id| id < MOST_CPUS)
    };
    if places() == 0 || CpuSet::from_iter(place(0)) != *main {
        return None;
    }
    // The places may leave processors out, so prefer a known mask of the right size.
    let in_places: CpuSet = (0..places()).flat_map(place).collect();
    let known = [
        mask_at_load(),
        affinity::of(std::os::unix::process::parent_id()),
    ];
    let whole = known.into_iter().find(|mask| {
        mask.len() == processors() as usize && in_places.iter().all(|cpu| mask.contains(cpu))
    });
    Some(whole.unwrap_or(in_places))
}

/// Asking LLVM's runtime would start it, and bind the thread that asks. But once it has bound the
/// main thread, its other threads are on the other places.
fn before_llvm(main: &CpuSet) -> Option<CpuSet> {
    let threads = std::fs::read_dir("/proc/self/task").ok()?;
    let threads = threads.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let mut masks: Vec<_> = threads.map(affinity::of).collect();
    // The runtime unbinds a forked child, so a child that is narrow has chosen to be.
    if crate::sys::origin::is_original_process() {
        masks.push(mask_at_load());
    }
    Some(masks.iter().chain([main]).flat_map(CpuSet::iter).collect())
}
