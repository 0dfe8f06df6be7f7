//! Which program becomes a worker, and how it learns that it is one.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use super::error::StartError;
use super::registry::{declarations, Declaration};
use crate::sys;
use crate::sys::process::child::Child;
use crate::sys::process::socket::Socket;
use crate::sys::process::spawn::Program;

/// This very file, even if it has since been replaced or removed.
const THIS_PROGRAM: &str = "/proc/self/exe";
const WORKER_NAME: &str = "forkpool-worker";

/// The command that starts a worker, for when the worker cannot or should not start before `main`.
///
/// The program must load the same build of your code, keep descriptor 3 open, and call
/// [`serve_if_worker`](crate::invoke::serve_if_worker).
///
/// ```
/// use forkpool::invoke::Launcher;
///
/// // A library that Python has opened:
/// let python = Launcher::new("python3").args(["-c", "import kernels; kernels.serve()"]);
/// // A program whose `main` calls `serve_if_worker` when it is ready:
/// let this = Launcher::this_program().arg("--worker");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Launcher {
    program: OsString,
    arguments: Vec<OsString>,
}

impl Launcher {
    /// Runs `program`, which is looked up in `PATH` unless it holds a slash.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().into(),
            arguments: Vec::new(),
        }
    }

    /// Runs the current program again, from the start of its `main`.
    pub fn this_program() -> Self {
        Self::new(THIS_PROGRAM)
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().into());
        self
    }

    /// Adds several arguments.
    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }
}

/// The environment variable that marks a process as launched to be a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ticket {
    /// Whether a constructor is to take the process over.
    pub(super) before_main: bool,
    /// The identity of the channel, so that a stray variable makes no process a worker.
    pub(super) channel: u64,
}

impl Ticket {
    const VARIABLE: &'static CStr = c"FORKPOOL_WORKER";

    pub(super) fn held() -> Option<Self> {
        let value = String::from_utf8(sys::env::get(Self::VARIABLE)?).ok()?;
        let (before_main, channel) = value.split_once(',')?;
        Some(Self {
            before_main: before_main.parse().ok()?,
            channel: channel.parse().ok()?,
        })
    }

    /// Keeps the programs that a worker starts from taking themselves for workers.
    pub(super) fn discard(self) {
        std::env::remove_var(Self::name());
    }

    fn name() -> &'static OsStr {
        OsStr::from_bytes(Self::VARIABLE.to_bytes())
    }

    fn to_variable(self) -> (OsString, OsString) {
        (
            Self::name().into(),
            format!("{},{}", self.before_main, self.channel).into(),
        )
    }
}

/// A process that was just started, and our ends of what it was given.
pub(super) struct Launched {
    pub(super) child: Child,
    pub(super) channel: Socket,
    pub(super) stderr: std::os::fd::OwnedFd,
}

/// Starts `launcher`, or with none this program, to be taken over before `main`.
pub(super) fn launch(
    launcher: Option<&Launcher>,
    environment: &[(OsString, OsString)],
    inherit_stdout: bool,
) -> Result<Launched, StartError> {
    if sys::process::current::is_privileged() {
        return Err(StartError::Privileged);
    }
    if Ticket::held().is_some() {
        return Err(StartError::Recursive);
    }
    if launcher.is_none() && !declarations().any(Declaration::is_in_program) {
        return Err(StartError::NeedsLauncher);
    }
    let program = launcher.map_or(THIS_PROGRAM.as_ref(), |launcher| {
        launcher.program.as_os_str()
    });
    let spawn = || {
        use std::os::fd::AsFd;
        let (channel, their_channel) = Socket::pair()?;
        let (stderr, their_stderr) = sys::process::descriptor::pipe()?;
        let ticket = Ticket {
            before_main: launcher.is_none(),
            channel: their_channel.identity()?,
        };

        let name = if program == THIS_PROGRAM {
            WORKER_NAME.as_ref()
        } else {
            program
        };
        let arguments = launcher.iter().flat_map(|launcher| &launcher.arguments);
        let arguments = [name].into_iter().chain(arguments.map(OsString::as_os_str));
        let ticket = [ticket.to_variable()];
        let environment = environment.iter().chain(&ticket);
        let child = Program {
            path: &c_string(program.as_bytes())?,
            arguments: &arguments
                .map(|each| c_string(each.as_bytes()))
                .collect::<io::Result<Vec<_>>>()?,
            environment: &environment
                .map(environment_entry)
                .collect::<io::Result<Vec<_>>>()?,
            channel: their_channel.as_fd(),
            stderr: their_stderr.as_fd(),
            inherit_stdout,
        }
        .spawn()?;
        Ok(Launched {
            child,
            channel,
            stderr,
        })
    };
    spawn().map_err(|source| StartError::Spawn {
        program: program.into(),
        source,
    })
}

fn environment_entry((name, value): &(OsString, OsString)) -> io::Result<CString> {
    if name.is_empty() || name.as_bytes().contains(&b'=') {
        let reason = format!("{name:?} is not the name of an environment variable");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    c_string(&[name.as_bytes(), b"=", value.as_bytes()].concat())
}

fn c_string(bytes: &[u8]) -> io::Result<CString> {
    CString::new(bytes).map_err(|_| {
        let reason = format!("{:?} holds a zero byte", OsStr::from_bytes(bytes));
        io::Error::new(io::ErrorKind::InvalidInput, reason)
    })
}
