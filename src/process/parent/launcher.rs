//! Which program becomes a worker, and starting it.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use crate::process::channel::marker::WorkerMarker;
use crate::process::error::StartError;
use crate::process::registry::declarations;
use crate::sys;
use crate::sys::process::child::Child;
use crate::sys::process::socket::Socket;
use crate::sys::process::spawn::{SpawnRequest, Stdout};

/// The running program's file, even if it has since been replaced or removed.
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
///
/// It must also leave `FORKPOOL_WORKER` set, and may be a wrapper such as a shell. If it never serves,
/// it is killed at the start timeout. If it makes a call before it serves, that call fails with
/// [`StartError::Recursive`], so processes do not multiply.
///
/// A worker of another build is refused, by the linker's build id and the declared functions; with no
/// build id, by a hash of the code. In a program that holds two copies of this crate, each runs its own
/// functions, and a launcher must reach the `serve_if_worker` of the copy that started it.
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

/// A process that was just started, and our ends of what it was given.
pub(super) struct LaunchedProcess {
    pub(super) child: Child,
    pub(super) channel: Socket,
    pub(super) stderr: std::os::fd::OwnedFd,
}

/// Starts `launcher`, or with none this program, to be taken over before `main`.
pub(super) fn launch(
    launcher: Option<&Launcher>,
    environment: &[(OsString, OsString)],
    stdout: Stdout,
) -> Result<LaunchedProcess, StartError> {
    if sys::process::current::is_privileged() {
        return Err(StartError::Privileged);
    }
    if WorkerMarker::from_env().is_some() {
        return Err(StartError::Recursive);
    }
    let before_main = match launcher {
        Some(_) => None,
        None => {
            let in_program = declarations().find(|declaration| declaration.is_in_program());
            Some(in_program.ok_or(StartError::NeedsLauncher)?.id())
        }
    };
    let program = launcher.map_or(THIS_PROGRAM.as_ref(), |launcher| {
        launcher.program.as_os_str()
    });
    let spawn = || {
        use std::os::fd::AsFd;
        let (channel, their_channel) = Socket::pair()?;
        let (stderr, their_stderr) = sys::process::descriptor::pipe()?;
        let marker = WorkerMarker {
            before_main,
            channel: their_channel.identity()?,
        };

        let name = if program == THIS_PROGRAM {
            WORKER_NAME.as_ref()
        } else {
            program
        };
        let arguments = launcher.iter().flat_map(|launcher| &launcher.arguments);
        let arguments = [name].into_iter().chain(arguments.map(OsString::as_os_str));
        let marker = [marker.to_variable()];
        let environment = environment.iter().chain(&marker);
        let child = SpawnRequest {
            path: &c_string(program.as_bytes())?,
            arguments: &arguments
                .map(|each| c_string(each.as_bytes()))
                .collect::<io::Result<Vec<_>>>()?,
            environment: &environment
                .map(environment_entry)
                .collect::<io::Result<Vec<_>>>()?,
            channel: their_channel.as_fd(),
            stderr: their_stderr.as_fd(),
            stdout,
        }
        .spawn()?;
        Ok(LaunchedProcess {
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
