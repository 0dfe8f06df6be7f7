//! The processors that an owned pool takes from the thread that creates it. The global pool has no
//! creator: it takes the main thread's, whenever it builds a team.

use crate::fork::Generation;
use crate::sys::cpus::CpuSet;

#[derive(Clone, Debug)]
pub(crate) struct Creator {
    cpus: CpuSet,
    generation: Generation,
    /// The process's processors at the time, by which a child tells whether it has moved.
    process_cpus: CpuSet,
}

impl Creator {
    pub(crate) fn this_thread() -> Self {
        Self {
            cpus: CpuSet::of_creator(),
            generation: Generation::current(),
            process_cpus: CpuSet::of_process(),
        }
    }

    /// The pool's processors. A forked child that has moved to other processors, as a loader's or a
    /// server's workers often do, keeps the pools that it inherited within those.
    pub(crate) fn cpus(&self) -> CpuSet {
        let in_child = (self.generation != Generation::current()).then(CpuSet::of_process);
        match in_child.filter(|now| *now != self.process_cpus) {
            None => self.cpus.clone(),
            Some(now) if self.cpus == self.process_cpus => now,
            Some(now) => self.cpus.intersection(&now).unwrap_or(now),
        }
    }
}
