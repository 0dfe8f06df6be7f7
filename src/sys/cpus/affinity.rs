//! Reading and setting threads' affinity masks, at any width that Linux supports.

use super::set::{CpuSet, LOW_WORDS};

/// The most processors that Linux can be built for; `cpu_set_t` stops at 1,024.
pub(super) const MOST_CPUS: usize = 8192;

/// The mask of the thread with this id, where 0 is the caller. It is empty if the system refuses.
pub(super) fn of(thread: u32) -> CpuSet {
    // The kernel refuses a buffer that is too small for the machine.
    read(thread, &mut [0; LOW_WORDS])
        .or_else(|| read(thread, &mut vec![0; MOST_CPUS / CpuSet::WORD_BITS]))
        .unwrap_or_default()
}

pub(super) fn of_main_thread() -> CpuSet {
    // Here and in `read`, the C library's wrapper would cost a forked child a page fault.
    // SAFETY: `getpid` takes no arguments.
    let id = (!cfg!(miri)).then(|| unsafe { libc::syscall(libc::SYS_getpid) });
    of(id.unwrap_or(0) as u32)
}

fn read(thread: u32, words: &mut [usize]) -> Option<CpuSet> {
    let (call, size) = (libc::SYS_sched_getaffinity, size_of_val(words));
    // SAFETY: the words are writable for the size given.
    let is_read = !cfg!(miri)
        && unsafe { libc::syscall(call, thread as usize, size, words.as_mut_ptr()) } >= 0;
    is_read.then(|| CpuSet::from_words(words))
}

impl CpuSet {
    /// Confines a live thread to these processors. If the system refuses, it stays where it is.
    pub(in crate::sys) fn bind(&self, thread: libc::pthread_t) {
        if !self.is_empty() {
            let words: &[usize] = &self.words().collect::<Vec<_>>();
            // SAFETY: the words are readable for the size given.
            unsafe {
                libc::pthread_setaffinity_np(thread, size_of_val(words), words.as_ptr().cast())
            };
        }
    }
}

/// Confines this thread to one processor.
pub(crate) fn pin_to(cpu: usize) {
    // SAFETY: `pthread_self` takes no arguments.
    CpuSet::from_iter([cpu]).bind(unsafe { libc::pthread_self() });
}
