//! The values that an [`InvokerBuilder`](super::InvokerBuilder) collects.

use std::ffi::OsString;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use super::cancel::CancelCheck;
use crate::process::SpawnOptions;

#[derive(Clone, Debug)]
pub(super) struct InvokerSettings {
    pub(super) worker: SpawnOptions,
    pub(super) worker_variables: Vec<WorkerVariable>,
    pub(super) setup_timeout: Duration,
    pub(super) inline: bool,
    pub(super) retire_after_error: bool,
    /// Zero means never.
    pub(super) retire_after_calls: u64,
    pub(super) cancel_when: Option<CancelCheck>,
    pub(super) wait_for_reaping: bool,
}

impl Default for InvokerSettings {
    fn default() -> Self {
        Self {
            worker: SpawnOptions::default(),
            worker_variables: Vec::new(),
            setup_timeout: Duration::from_secs(30),
            inline: false,
            retire_after_error: false,
            retire_after_calls: 0,
            cancel_when: None,
            wait_for_reaping: false,
        }
    }
}

impl InvokerSettings {
    /// How to start the worker with this number.
    pub(super) fn spawn_options(&self, number: usize, thread_share: Option<usize>) -> SpawnOptions {
        let mut options = SpawnOptions {
            number: Some(number),
            thread_share,
            ..self.worker.clone()
        };
        let variables = self.worker_variables.iter();
        (options.environment).extend(variables.map(|it| (it.name.clone(), (it.value.0)(number))));
        options
    }
}

type ValueOfNumber = Box<dyn Fn(usize) -> OsString + Send + Sync>;

/// An environment variable whose value depends on the worker's number.
#[derive(Clone)]
pub(super) struct WorkerVariable {
    name: OsString,
    // The invoker keeps no state that a panic in the function could leave half changed.
    value: Arc<AssertUnwindSafe<ValueOfNumber>>,
}

impl WorkerVariable {
    pub(super) fn new(name: OsString, value: ValueOfNumber) -> Self {
        let value = Arc::new(AssertUnwindSafe(value));
        Self { name, value }
    }
}

impl fmt::Debug for WorkerVariable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
