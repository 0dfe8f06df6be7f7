//! Starting one worker's process.

use std::ffi::{CStr, OsString};

use crate::loader::memory::DatasetArgument;
use crate::loader::settings::LoaderSettings;
use crate::process::{thread_share, Declaration, Failure, WorkerProcess};
use crate::sys;

/// By default glibc returns a batch's samples to the kernel as they are freed, and the page faults
/// of getting them back take longer than making them. These have it keep them for the next batch.
const KEEP_HEAP: [(&CStr, usize); 2] = [
    (c"MALLOC_MMAP_THRESHOLD_", 32 << 20),
    (c"MALLOC_TRIM_THRESHOLD_", 512 << 20),
];

/// All that it takes to start a worker.
pub(in crate::loader) struct WorkerSpec {
    pub(in crate::loader) function: &'static Declaration,
    pub(in crate::loader) argument: DatasetArgument,
    pub(in crate::loader) settings: LoaderSettings,
}

impl WorkerSpec {
    /// Starts worker `id` on building its dataset as of `epoch`, and does not wait for it.
    pub(super) fn spawn(&self, id: u32, epoch: u64) -> Result<WorkerProcess, Failure> {
        let mut options = self.settings.process.clone();
        options.thread_share = Some(thread_share(id as usize, self.settings.workers));
        // These come first, so that the user's own win.
        options.environment.splice(..0, heap_variables());
        let mut worker = WorkerProcess::spawn(&options).map_err(Failure::Start)?;
        let config = self.settings.config(id, epoch);
        let sent = self.argument.send(|argument, files| {
            let mut request = WorkerProcess::request(self.function);
            request.put(&config)?;
            request.put(argument)?;
            worker.call(&request, files)
        });
        sent.map(|()| worker).map_err(Failure::Broken)
    }
}

fn heap_variables() -> impl Iterator<Item = (OsString, OsString)> {
    let unset = (KEEP_HEAP.into_iter()).filter(|(name, _)| sys::env::get(name).is_none());
    unset.map(|(name, size)| ((*name.to_string_lossy()).into(), size.to_string().into()))
}
