//! Reading and setting threads' affinity masks, at any width that Linux supports.

use super::CpuSet;

/// The most processors that Linux can be built for; `cpu_set_t` stops at 1,024.
pub(super) const MOST_CPUS: usize = 8192;
pub(super) const WORDS: usize = MOST_CPUS / CpuSet::WORD_BITS;

/// The mask of the thread with this id, where 0 is the caller. It is empty if the system refuses.
pub(super) fn of(thread: u32) -> CpuSet {
    CpuSet::from_words(&words_of(thread))
}

pub(super) fn words_of(thread: u32) -> [usize; WORDS] {
    let mut words = [0; WORDS];
    if !cfg!(miri) {
        let (call, size) = (libc::SYS_sched_getaffinity, size_of_val(&words));
        // The C library's wrapper would cost a forked child a page fault.
        // SAFETY: the words are writable for the size given.
        unsafe { libc::syscall(call, thread as usize, size, words.as_mut_ptr()) };
    }
    words
}

impl CpuSet {
    pub(super) fn from_words(words: &[usize]) -> Self {
        let last = words.iter().rposition(|&word| word != 0);
        Self(words[..last.map_or(0, |last| last + 1)].to_vec())
    }

    /// Confines a live thread to these processors. If the system refuses, it stays where it is.
    pub(in crate::sys) fn bind(&self, thread: libc::pthread_t) {
        if !self.0.is_empty() {
            let words = self.0.as_slice();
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
