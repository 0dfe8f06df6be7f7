//! The workers that have no call: starting, reusing, retiring and reaping them.

use std::ffi::OsString;

use super::error::CallFailure;
use super::settings::InvokerSettings;
use crate::process::{thread_share_variables, StartError, Worker};

/// A worker, and what an invoker remembers of it between calls.
#[derive(Debug)]
pub(super) struct InvokerWorker {
    pub(super) process: Worker,
    calls_made: u64,
    /// Its share of the cores, or `None` for as many threads as it takes by itself.
    thread_share: Option<usize>,
}

#[derive(Debug, Default)]
pub(super) struct IdleWorkers {
    ready: Vec<InvokerWorker>,
    /// Killed, and not yet reaped.
    killed: Vec<Worker>,
}

impl IdleWorkers {
    pub(super) fn len(&self) -> usize {
        self.ready.len()
    }

    /// The worker that would get the next call.
    pub(super) fn next(&self) -> Option<&Worker> {
        (self.ready.iter().map(|worker| &worker.process)).rfind(|process| !process.has_ended())
    }

    /// An idle worker, or else a new one. `may_block` allows waiting for killed ones to be gone.
    pub(super) fn take(
        &mut self,
        settings: &InvokerSettings,
        thread_share: Option<usize>,
        may_block: bool,
    ) -> Result<InvokerWorker, StartError> {
        let idle = self.take_live();
        // Dropping a worker waits for it.
        (self.killed).retain_mut(|worker| !may_block && !worker.try_reap());
        let Some(mut worker) = idle else {
            let mut options = settings.worker.clone();
            (options.environment).extend(
                thread_share
                    .into_iter()
                    .flat_map(|threads| share_variables(settings, threads)),
            );
            return Ok(InvokerWorker {
                process: Worker::spawn(&options)?,
                calls_made: 0,
                thread_share,
            });
        };
        if std::mem::replace(&mut worker.thread_share, thread_share) != thread_share {
            let threads = thread_share.unwrap_or_else(|| {
                (crate::env_thread_count().ok().flatten())
                    .unwrap_or_else(crate::sys::cpus::available)
            });
            let names = share_variables(settings, threads).map(|(name, _)| name);
            worker.process.set_thread_share(threads, names.collect());
        }
        Ok(worker)
    }

    fn take_live(&mut self) -> Option<InvokerWorker> {
        loop {
            let mut worker = self.ready.pop()?;
            if !worker.process.has_ended() {
                return Some(worker);
            }
            if let Some(death) = worker.process.expire() {
                log::warn!(target: "forkpool", "between calls, {}", CallFailure::died(death));
            }
            self.killed.push(worker.process);
        }
    }

    /// Takes back a worker that has answered a call, and retires it if the settings say so.
    pub(super) fn give_back(
        &mut self,
        settings: &InvokerSettings,
        mut worker: InvokerWorker,
        has_failed: bool,
    ) {
        worker.calls_made += 1;
        if (has_failed && settings.retire_after_error)
            || worker.calls_made == settings.retire_after_calls
        {
            self.kill(worker);
        } else {
            self.ready.push(worker);
        }
    }

    pub(super) fn kill(&mut self, mut worker: InvokerWorker) {
        worker.process.kill();
        self.killed.push(worker.process);
    }

    /// Waits until the killed workers are gone.
    pub(super) fn reap(&mut self) {
        self.killed.clear();
    }
}

impl Drop for IdleWorkers {
    /// Kills all the workers before the fields' destructors wait for any.
    fn drop(&mut self) {
        self.ready
            .iter_mut()
            .for_each(|worker| worker.process.kill());
    }
}

/// The variables that hold a worker to `threads`, but for those that the invoker's settings set.
fn share_variables(
    settings: &InvokerSettings,
    threads: usize,
) -> impl Iterator<Item = (OsString, OsString)> + '_ {
    let chosen = &settings.worker.environment;
    (thread_share_variables(threads).into_iter())
        .filter(|(name, _)| chosen.iter().all(|(other, _)| other != name))
}
