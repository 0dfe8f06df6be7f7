//! The values that an [`InvokerBuilder`](super::InvokerBuilder) collects.

use std::time::Duration;

use crate::process::SpawnOptions;

#[derive(Clone, Debug)]
pub(super) struct InvokerSettings {
    pub(super) worker: SpawnOptions,
    pub(super) setup_timeout: Duration,
    pub(super) inline: bool,
    pub(super) wait_for_reaping: bool,
}

impl Default for InvokerSettings {
    fn default() -> Self {
        Self {
            worker: SpawnOptions::default(),
            setup_timeout: Duration::from_secs(30),
            inline: false,
            wait_for_reaping: false,
        }
    }
}
