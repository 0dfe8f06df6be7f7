//! How a new process learns that it is a worker, and finds its channel.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::sys;

/// The environment variable that marks a process as launched to be a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WorkerMarker {
    /// If a constructor is to take the process over, the id of a function that the parent knows.
    /// It tells which copy of this crate is meant, in a program that holds several.
    pub(crate) before_main: Option<u64>,
    /// The identity of the channel, so that a stray variable makes no process a worker.
    pub(crate) channel: u64,
}

impl WorkerMarker {
    const VARIABLE: &'static CStr = c"FORKPOOL_WORKER";
    const FROM_LAUNCHER: &'static str = "false";

    pub(crate) fn from_env() -> Option<Self> {
        let value = String::from_utf8(sys::env::get(Self::VARIABLE)?).ok()?;
        let (entry, channel) = value.split_once(',')?;
        Some(Self {
            before_main: match entry {
                Self::FROM_LAUNCHER => None,
                id => Some(id.parse().ok()?),
            },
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
        let entry = (self.before_main).map_or(Self::FROM_LAUNCHER.to_owned(), |id| id.to_string());
        (
            Self::name().into(),
            format!("{entry},{}", self.channel).into(),
        )
    }
}
