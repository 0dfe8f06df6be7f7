//! Putting a handler in front of a signal's earlier action, and dying of the signal afterwards.
//!
//! All but [`intercept`] is safe to call in a signal handler.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

use super::check;
use super::current::exit_now;

/// Above every signal's number, on every architecture.
pub(crate) const SIGNAL_COUNT: usize = 129;

/// Each intercepted signal's earlier action: a box that is never freed. A forked child inherits
/// it, as it does the handler.
static EARLIER: [AtomicPtr<libc::sigaction>; SIGNAL_COUNT] =
    [const { AtomicPtr::new(null_mut()) }; SIGNAL_COUNT];

/// A signal that can be caught, and that by default ends the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FatalSignal(c_int);

impl FatalSignal {
    pub(crate) fn new(number: i32) -> Option<Self> {
        use libc::{
            SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH,
        };
        let is_fatal = match number {
            SIGKILL | SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU | SIGCONT | SIGCHLD | SIGURG
            | SIGWINCH => false,
            1..=31 => true,
            // The C library keeps those in between for itself.
            _ => (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&number),
        };
        is_fatal.then_some(Self(number))
    }

    /// Below [`SIGNAL_COUNT`], and never zero.
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    /// Whether it reports a fault of the thread that gets it, which therefore cannot go on.
    pub(crate) fn is_fault(self) -> bool {
        crate::sys::thread::SYNCHRONOUS_SIGNALS.contains(&self.0)
    }

    /// Puts the earlier action back, and has it act on the calling thread.
    pub(crate) fn raise_as_earlier(self) {
        if let Some(earlier) = self.earlier() {
            self.raise_with(earlier);
        }
    }

    /// Ends the process, as if the signal had never been caught.
    pub(crate) fn die(self) -> ! {
        // SAFETY: a zeroed action is `SIG_DFL`, with no flags.
        self.raise_with(&unsafe { zeroed() });
        // Process 1 of a container is immune to its own signals.
        exit_now(128 + self.0)
    }

    fn raise_with(self, action: &libc::sigaction) {
        // SAFETY: `action` is the default, or was in force before. The set is initialised.
        unsafe {
            libc::sigaction(self.0, action, null_mut());
            let mut only = zeroed();
            libc::sigemptyset(&mut only);
            libc::sigaddset(&mut only, self.0);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, null_mut());
            libc::raise(self.0);
        }
    }

    fn earlier(self) -> Option<&'static libc::sigaction> {
        // SAFETY: the pointer is null, or a box that is never freed or changed.
        // Acquire: pairs with the store in `intercept`.
        unsafe { EARLIER[self.index()].load(Ordering::Acquire).as_ref() }
    }
}

/// One arrival of a signal, inside its handler.
pub(crate) struct Delivery {
    pub(crate) signal: FatalSignal,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
}

impl Delivery {
    /// Does what would have been done without us: runs the earlier handler, or dies.
    pub(crate) fn pass_on(self) {
        let number = self.signal.0;
        let Some(earlier) = self
            .signal
            .earlier()
            .filter(|earlier| earlier.sa_sigaction != libc::SIG_DFL)
        else {
            self.signal.die()
        };
        let handler = earlier.sa_sigaction as *const ();
        // SAFETY: the address is a handler of the kind that its flags state, since `intercept`
        // keeps no `SIG_IGN`. It gets the arguments that the kernel gave us.
        unsafe {
            if earlier.sa_flags & libc::SA_RESETHAND != 0 {
                libc::signal(number, libc::SIG_DFL);
            }
            if earlier.sa_flags & libc::SA_SIGINFO != 0 {
                std::mem::transmute::<*const (), InfoHandler>(handler)(
                    number,
                    self.info,
                    self.context,
                );
            } else {
                std::mem::transmute::<*const (), extern "C" fn(c_int)>(handler)(number);
            }
        }
    }
}

type InfoHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What runs inside the signal handler.
pub(crate) trait Handler {
    fn handle(delivery: Delivery);
}

/// Has `H` handle `signal` from now on. Calls must not overlap.
///
/// A signal that is ignored, as under `nohup`, stays ignored. A handler that was installed on top
/// of ours stays there, since it may well call ours.
pub(crate) fn intercept<H: Handler>(signal: FatalSignal) -> io::Result<()> {
    extern "C" fn enter<H: Handler>(
        number: c_int,
        info: *mut libc::siginfo_t,
        context: *mut c_void,
    ) {
        // SAFETY: the location is this thread's `errno`, which the interrupted code may yet read.
        unsafe {
            let errno = *libc::__errno_location();
            H::handle(Delivery {
                signal: FatalSignal(number),
                info,
                context,
            });
            *libc::__errno_location() = errno;
        }
    }

    // SAFETY: a `sigaction` is plain data, and each is valid for the call that gets it.
    unsafe {
        let mut earlier: libc::sigaction = zeroed();
        check(libc::sigaction(signal.0, null(), &mut earlier))?;
        let is_handled = earlier.sa_sigaction != libc::SIG_DFL;
        let is_new = signal
            .earlier()
            .map_or(true, |known| known.sa_sigaction == earlier.sa_sigaction);
        if earlier.sa_sigaction == libc::SIG_IGN || (is_handled && !is_new) {
            return Ok(());
        }
        // Release: pairs with the load in `FatalSignal::earlier`.
        EARLIER[signal.index()].store(Box::into_raw(Box::new(earlier)), Ordering::Release);

        let mut ours = earlier;
        ours.sa_sigaction = enter::<H> as InfoHandler as usize;
        let restart = if is_handled {
            earlier.sa_flags & libc::SA_RESTART
        } else {
            libc::SA_RESTART
        };
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | restart;
        check(libc::sigaction(signal.0, &ours, null_mut())).map(drop)
    }
}
