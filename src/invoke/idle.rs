//! The workers that have no call: starting, reusing, retiring and reaping them.

use std::collections::BTreeSet;

use super::error::CallFailure;
use super::request::CallSpec;
use super::settings::InvokerSettings;
use crate::process::{StartError, WorkerProcess};

/// A worker, and what an invoker remembers of it between calls.
#[derive(Debug)]
pub(super) struct InvokerWorker {
    pub(super) process: WorkerProcess,
    pub(super) number: usize,
    calls_made: u64,
}

#[derive(Debug, Default)]
pub(super) struct IdleWorkers {
    /// The lowest number comes last.
    ready: Vec<InvokerWorker>,
    /// Killed, and not yet reaped.
    killed: Vec<WorkerProcess>,
}

impl IdleWorkers {
    pub(super) fn len(&self) -> usize {
        self.ready.len()
    }

    /// The worker that would get the next call.
    pub(super) fn next(&self) -> Option<&WorkerProcess> {
        (self.ready.iter().map(|worker| &worker.process)).rfind(|process| !process.has_ended())
    }

    /// The idle worker with the lowest number, or else a new one with the lowest that is free.
    /// `busy` are the numbers of the workers that have calls.
    pub(super) fn take(
        &mut self,
        settings: &InvokerSettings,
        spec: CallSpec,
        busy: impl ExactSizeIterator<Item = usize>,
    ) -> Result<InvokerWorker, StartError> {
        let mut idle = self.take_live();
        // Those that are left from a wider `call_many` make room for one that this call can use.
        while let Some(worker) = idle.take_if(|worker| worker.number >= spec.number_limit) {
            self.kill(worker);
            idle = self.take_live();
        }
        // Dropping a worker waits for it, and nobody would attend to other calls meanwhile.
        (self.killed).retain_mut(|worker| busy.len() > 0 && !worker.try_reap());
        if let Some(mut worker) = idle {
            worker.process.set_thread_share(spec.thread_share);
            return Ok(worker);
        }
        let busy: BTreeSet<usize> = busy.collect();
        let number = (0..).take_while(|number| busy.contains(number)).count();
        Ok(InvokerWorker {
            process: WorkerProcess::spawn(&settings.spawn_options(number, spec.thread_share))?,
            number,
            calls_made: 0,
        })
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
            let place = (self.ready).partition_point(|other| other.number > worker.number);
            self.ready.insert(place, worker);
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
