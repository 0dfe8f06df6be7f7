//! How a new process learns that it is a worker, and finds its channel.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::sys;

/// The environment variable that marks a process as launched to be a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WorkerMarker {
    /// Whether a constructor is to take the process over.
    pub(crate) before_main: bool,
    /// The identity of the channel, so that a stray variable makes no process a worker.
    pub(crate) channel: u64,
}

impl WorkerMarker {
    const VARIABLE: &'static CStr = c"FORKPOOL_WORKER";

    pub(crate) fn from_env() -> Option<Self> {
        let value = String::from_utf8(sys::env::get(Self::VARIABLE)?).ok()?;
        let (before_main, channel) = value.split_once(',')?;
        Some(Self {
            before_main: before_main.parse().ok()?,
            channel: channel.parse().ok()?,
        })
    }

    /// Keeps the programs that a worker starts from taking themselves for workers.
    pub(crate) fn remove_from_env(self) {
        std::env::remove_var(Self::name());
    }

    fn name() -> &'static OsStr {
        OsStr::from_bytes(Self::VARIABLE.to_bytes())
    }

    pub(crate) fn to_variable(self) -> (OsString, OsString) {
        (
            Self::name().into(),
            format!("{},{}", self.before_main, self.channel).into(),
        )
    }
}
