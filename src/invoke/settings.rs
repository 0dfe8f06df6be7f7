//! The values that an [`InvokerBuilder`](super::InvokerBuilder) collects.

use std::time::Duration;

use super::cancel::CancelCheck;
use crate::process::SpawnOptions;

#[derive(Clone, Debug)]
pub(super) struct InvokerSettings {
    pub(super) worker: SpawnOptions,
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
            setup_timeout: Duration::from_secs(30),
            inline: false,
            retire_after_error: false,
            retire_after_calls: 0,
            cancel_when: None,
            wait_for_reaping: false,
        }
    }
}
