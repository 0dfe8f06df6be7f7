//! How to start a worker.

use std::ffi::OsString;
use std::time::Duration;

use super::launcher::Launcher;

#[derive(Clone, Debug)]
pub(crate) struct SpawnOptions {
    /// With none, this program is run again and taken over before `main`.
    pub(crate) launcher: Option<Launcher>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) start_timeout: Duration,
    pub(crate) message_limit: usize,
    pub(crate) memory_limit: Option<u64>,
    /// Whether what the worker prints goes to our standard output and error.
    pub(crate) forward_output: bool,
    /// Whether its standard output is the pipe that is its standard error.
    pub(crate) merges_stdout: bool,
    /// Its share of the cores, or `None` for as many threads as it takes by itself.
    pub(crate) thread_share: Option<usize>,
    /// What `worker_number` gives in it.
    pub(crate) number: Option<usize>,
    /// Unless this is zero, `SIGTERM` runs all of its cleanup functions, for at least this long.
    pub(crate) grace_period: Duration,
    /// Whether the worker is to run ahead while we are busy. It then gets a spool, and its messages
    /// arrive even if some of their descriptors do not.
    pub(crate) runs_ahead: bool,
}

impl Default for SpawnOptions {
    fn default() -> Self {
        Self {
            launcher: None,
            environment: Vec::new(),
            start_timeout: Duration::from_secs(30),
            message_limit: 1 << 30,
            memory_limit: None,
            forward_output: true,
            merges_stdout: false,
            thread_share: None,
            number: None,
            grace_period: Duration::ZERO,
            runs_ahead: false,
        }
    }
}
