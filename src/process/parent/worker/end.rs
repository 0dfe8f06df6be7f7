//! Ending a worker, finding out how it ended, and reaping it.

use std::time::{Duration, Instant};

use super::state::{WorkerProcess, WorkerState};
use crate::process::error::{Death, Failure, PanicReport};
use crate::sys::process::child::Status;
use crate::sys::process::poll::{poll, PollFd};

/// How long to wait for a process that is on its way out. One that is stuck in the kernel for
/// longer, in a driver or on a dead file system, is left behind.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

impl WorkerProcess {
    /// Kills the worker's group, and does not wait. No more events come.
    pub(crate) fn kill(&mut self) {
        if self.is_live() {
            self.child.kill_group();
            self.stderr.finish();
        }
        self.state = WorkerState::Finished;
    }

    /// Sends `SIGTERM` to the worker's group, which begins its grace period.
    pub(crate) fn terminate(&self) {
        self.child.terminate_group();
    }

    /// Kills a worker whose time is up. If it had crashed by then, says how.
    pub(crate) fn expire(&mut self) -> Option<Death> {
        let death = self.crash();
        self.kill();
        death
    }

    /// How it died, if it is dead or dying and we have not killed it. This asks the kernel.
    pub(crate) fn crash(&mut self) -> Option<Death> {
        let status = self.is_live().then(|| self.exit_status()).flatten();
        status.map(|status| self.death(status))
    }

    /// The panic that it is printing, if any.
    pub(crate) fn take_panic(&mut self) -> Option<PanicReport> {
        self.panic.take()
    }

    /// How the worker ended, if it has ended or is in the middle of dying.
    fn exit_status(&self) -> Option<Status> {
        match self.status.or_else(|| self.child.dying()) {
            None => self.child.status(),
            Some(Status::Unknown) => {
                self.await_exit(|| self.child.status().is_some());
                self.child.status()
            }
            known => known,
        }
    }

    /// Kills the worker's group, and waits until the worker is gone. That takes as long as the
    /// kernel needs to free its memory.
    pub(crate) fn reap(&mut self) {
        self.kill();
        if !std::mem::replace(&mut self.is_reaped, true) {
            self.await_exit(|| self.child.try_reap());
            self.await_exit(|| self.child.try_reap_orphans());
        }
    }

    /// Reaps a killed worker if that needs no waiting, and says whether it is gone.
    pub(crate) fn try_reap(&mut self) -> bool {
        self.is_reaped = self.is_reaped || (self.child.try_reap() && self.child.try_reap_orphans());
        self.is_reaped
    }

    fn await_exit(&self, is_done: impl Fn() -> bool) {
        let started = Instant::now();
        let mut pidfd = self.child.pidfd();
        while !is_done() && started.elapsed() < EXIT_TIMEOUT {
            let woke = pidfd
                .take()
                .map(|fd| poll(&mut [PollFd::read(fd)], Some(EXIT_TIMEOUT)));
            if woke.is_none() {
                std::thread::sleep(Duration::from_micros(100) + started.elapsed() / 8);
            }
        }
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        self.kill();
        self.state = WorkerState::Failed(failure);
    }

    pub(super) fn death(&mut self, status: Status) -> Death {
        self.child.kill_group();
        Death {
            pid: self.pid(),
            status,
            stderr: self.stderr.finish(),
            panic: self.panic.take(),
        }
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        self.reap();
    }
}
