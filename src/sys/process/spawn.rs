//! Starting a program with `posix_spawn`, which copies no page tables and runs no fork handlers.

use std::ffi::{c_char, c_int, CStr, CString};
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use super::child::Child;
use super::descriptor::{is_inheritable, CHANNEL};

extern "C" {
    static mut environ: *const *const c_char;
}

/// A program to start, and all that it is given.
pub(crate) struct SpawnRequest<'a> {
    /// Looked up in `PATH` unless it holds a slash.
    pub(crate) path: &'a CStr,
    /// Including the program's name.
    pub(crate) arguments: &'a [CString],
    /// `NAME=value` entries that add to our environment, or replace what is there.
    pub(crate) environment: &'a [CString],
    /// Becomes descriptor [`CHANNEL`].
    pub(crate) channel: BorrowedFd<'a>,
    pub(crate) stderr: BorrowedFd<'a>,
    pub(crate) stdout: Stdout,
}

/// Where a new program's standard output goes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stdout {
    Inherited,
    Null,
    /// To the same place as its standard error.
    Stderr,
}

impl SpawnRequest<'_> {
    /// Starts it as the leader of a new process group, with default signal settings, with
    /// `/dev/null` to read, and with no descriptor above [`CHANNEL`].
    pub(crate) fn spawn(&self) -> io::Result<Child> {
        self.spawn_with(Actions::close_from)
    }

    fn spawn_with(
        &self,
        close_from: fn(&mut Actions, RawFd) -> io::Result<()>,
    ) -> io::Result<Child> {
        let mut actions = Actions::new()?;
        actions.duplicate(self.channel, CHANNEL)?;
        actions.duplicate(self.stderr, libc::STDERR_FILENO)?;
        actions.open_null(libc::STDIN_FILENO)?;
        match self.stdout {
            Stdout::Inherited if is_inheritable(libc::STDOUT_FILENO) => {}
            Stdout::Inherited | Stdout::Null => actions.open_null(libc::STDOUT_FILENO)?,
            Stdout::Stderr => actions.duplicate(self.stderr, libc::STDOUT_FILENO)?,
        }
        close_from(&mut actions, CHANNEL + 1)?;
        let attributes = Attributes::new()?;

        let mut arguments: Vec<_> = self.arguments.iter().map(|each| each.as_ptr()).collect();
        arguments.push(std::ptr::null());
        let environment = environment_with(self.environment);
        let mut pid = 0;
        // SAFETY: both arrays end in null, and they and their strings outlive the call.
        error_number(unsafe {
            libc::posix_spawnp(
                &mut pid,
                self.path.as_ptr(),
                &*actions.0,
                &*attributes.0,
                arguments.as_ptr().cast(),
                environment.as_ptr().cast(),
            )
        })?;
        Ok(Child::new(pid))
    }
}

/// The `posix_spawn` family returns its error, and leaves `errno` alone.
fn error_number(result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// Our environment with `changes` applied, the last of one name winning, and a final null.
fn environment_with(changes: &[CString]) -> Vec<*const c_char> {
    fn name(entry: &CStr) -> Option<&[u8]> {
        entry.to_bytes().split(|&byte| byte == b'=').next()
    }
    let is_in = |entry: &CStr, list: &[CString]| list.iter().any(|each| name(each) == name(entry));

    let mut entries = Vec::new();
    // SAFETY: `environ` is null or a null-terminated array of C strings. As for `getenv`, it is
    // for the host not to change it meanwhile; the lock of `std` may be held for ever after a fork.
    unsafe {
        let mut next = environ;
        while let Some(entry) = next.as_ref().copied().filter(|entry| !entry.is_null()) {
            if !is_in(CStr::from_ptr(entry), changes) {
                entries.push(entry);
            }
            next = next.add(1);
        }
    }
    for (index, change) in changes.iter().enumerate() {
        if !is_in(change, &changes[index + 1..]) {
            entries.push(change.as_ptr());
        }
    }
    entries.push(std::ptr::null());
    entries
}

/// Boxed, because POSIX does not promise that the C value may move.
struct Actions(Box<libc::posix_spawn_file_actions_t>);

impl Actions {
    fn new() -> io::Result<Self> {
        // SAFETY: the type is plain data, which the call then initialises.
        unsafe {
            let mut actions = Box::new(zeroed());
            error_number(libc::posix_spawn_file_actions_init(&mut *actions))?;
            Ok(Self(actions))
        }
    }

    fn duplicate(&mut self, from: BorrowedFd<'_>, to: RawFd) -> io::Result<()> {
        // SAFETY: the list is initialised.
        error_number(unsafe {
            libc::posix_spawn_file_actions_adddup2(&mut *self.0, from.as_raw_fd(), to)
        })
    }

    fn open_null(&mut self, to: RawFd) -> io::Result<()> {
        let path = c"/dev/null".as_ptr();
        // SAFETY: the list is initialised, and the path is static.
        error_number(unsafe {
            libc::posix_spawn_file_actions_addopen(&mut *self.0, to, path, libc::O_RDWR, 0)
        })
    }

    fn close_from(&mut self, first: RawFd) -> io::Result<()> {
        type CloseFrom =
            unsafe extern "C" fn(*mut libc::posix_spawn_file_actions_t, c_int) -> c_int;
        let name = c"posix_spawn_file_actions_addclosefrom_np";
        // SAFETY: glibc 2.34 and later define the symbol with this signature. Elsewhere the
        // lookup gives null, which is `None`. The list is initialised.
        unsafe {
            let found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            match std::mem::transmute::<*mut libc::c_void, Option<CloseFrom>>(found) {
                Some(close_from) => error_number(close_from(&mut *self.0, first)),
                None => self.close_each_from(first),
            }
        }
    }

    /// Misses an inheritable descriptor that another thread opens before the spawn.
    fn close_each_from(&mut self, first: RawFd) -> io::Result<()> {
        /// How far to probe where `/proc` cannot be read.
        const PROBED: RawFd = 65_536;
        let open: Vec<RawFd> = match std::fs::read_dir("/proc/self/fd") {
            Ok(entries) => entries
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
                .collect(),
            Err(_) => (first..PROBED).collect(),
        };
        for fd in open
            .into_iter()
            .filter(|&fd| fd >= first && is_inheritable(fd))
        {
            // SAFETY: the list is initialised.
            error_number(unsafe { libc::posix_spawn_file_actions_addclose(&mut *self.0, fd) })?;
        }
        Ok(())
    }
}

impl Drop for Actions {
    fn drop(&mut self) {
        // SAFETY: the list is initialised, and is not used again.
        unsafe { libc::posix_spawn_file_actions_destroy(&mut *self.0) };
    }
}

struct Attributes(Box<libc::posix_spawnattr_t>);

impl Attributes {
    fn new() -> io::Result<Self> {
        let flags = libc::POSIX_SPAWN_SETPGROUP
            | libc::POSIX_SPAWN_SETSIGMASK
            | libc::POSIX_SPAWN_SETSIGDEF;
        // SAFETY: both types are plain data, and each is initialised before it is read.
        unsafe {
            let mut raw = Box::new(zeroed());
            error_number(libc::posix_spawnattr_init(&mut *raw))?;
            let mut this = Self(raw);
            let mut signals = zeroed();
            libc::sigemptyset(&mut signals);
            error_number(libc::posix_spawnattr_setsigmask(&mut *this.0, &signals))?;
            libc::sigfillset(&mut signals);
            libc::sigdelset(&mut signals, libc::SIGKILL);
            libc::sigdelset(&mut signals, libc::SIGSTOP);
            error_number(libc::posix_spawnattr_setsigdefault(&mut *this.0, &signals))?;
            error_number(libc::posix_spawnattr_setpgroup(&mut *this.0, 0))?;
            error_number(libc::posix_spawnattr_setflags(&mut *this.0, flags as _))?;
            Ok(this)
        }
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the attributes are initialised, and are not used again.
        unsafe { libc::posix_spawnattr_destroy(&mut *self.0) };
    }
}

#[cfg(all(test, not(miri)))]
mod tests {
    use std::os::fd::{AsFd, FromRawFd, OwnedFd};

    use super::super::child::Status;
    use super::super::descriptor::pipe;
    use super::*;

    #[test]
    fn a_c_library_without_closefrom_passes_on_no_descriptor_either() {
        let (_reader, writer) = pipe().unwrap();
        // SAFETY: `F_DUPFD` returns a new, inheritable descriptor.
        let stray =
            unsafe { OwnedFd::from_raw_fd(libc::fcntl(writer.as_raw_fd(), libc::F_DUPFD, 100)) };
        let script = format!("test -e /proc/self/fd/{}", stray.as_raw_fd());
        let program = SpawnRequest {
            path: c"sh",
            arguments: &[c"sh".into(), c"-c".into(), CString::new(script).unwrap()],
            environment: &[],
            channel: writer.as_fd(),
            stderr: writer.as_fd(),
            stdout: Stdout::Null,
        };
        let status = |close_from| {
            let child = program.spawn_with(close_from).unwrap();
            loop {
                match child.status() {
                    Some(status) if child.try_reap() => return status,
                    _ => std::thread::yield_now(),
                }
            }
        };
        assert_eq!(status(|_, _| Ok(())), Status::Exited(0));
        assert_eq!(status(Actions::close_each_from), Status::Exited(1));
    }
}
