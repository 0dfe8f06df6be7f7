//! Threads from std where that is safe, and otherwise from `pthread_create`.
//!
//! std reports a stack overflow, gives the thread's name to panic messages, and captures its output
//! in tests. But it takes locks that a forked child may have inherited held: see `gate`. It also
//! takes the dynamic loader's lock, which a library's constructors and destructors hold. One of those
//! may drop a pool, so in a shared library a thread that will be joined is not std's.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::unix::thread::JoinHandleExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{io, ptr};

use super::gate::Pass;
use super::stack::{self, SignalStack};
use super::{Options, SignalMask};
use crate::sys::cpus::CpuSet;
use crate::sys::library::is_in_executable;

type Body = Box<dyn FnOnce() + Send>;

/// Relaxed: it publishes nothing. A thread may end before its starter has counted it.
static RUNNING: AtomicIsize = AtomicIsize::new(0);

/// How many of this module's threads are yet to end their body, or fewer. A forked child also
/// counts its parent's.
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
pub(crate) fn running() -> usize {
    RUNNING.load(Relaxed).max(0) as usize
}

/// Notes what has to be known from before any fork. The fork hooks are registered by now.
pub(crate) fn at_load() {
    stack::measure_overhead();
    crate::sys::origin::remember();
}

/// A running thread. Dropping it detaches. A forked child must forget one that it inherits.
#[derive(Debug)]
pub(crate) struct Thread(Handle);

/// Either kind of thread leaves its id in the kernel for whoever joins it.
#[derive(Debug)]
enum Handle {
    Std(std::thread::JoinHandle<()>, Arc<AtomicUsize>),
    Pthread(Pthread),
}

/// Starts a background thread, which no signal sent to the process is delivered to. A panic ends it
/// quietly.
#[allow(dead_code)] // Only optional features have such threads.
pub(crate) fn spawn(name: &str, stack_size: usize, body: Body) -> io::Result<Thread> {
    let size = stack::size_for(stack_size).ok_or(io::ErrorKind::InvalidInput)?;
    let start = Start::new(Some(name), size, body);
    let mask = SignalMask::for_background_threads();
    create(&mask, || Pthread::spawn(size, start).map(Handle::Pthread))
}

/// Starts a thread for the user's tasks. A panic ends it quietly.
pub(crate) fn spawn_worker(
    name: Option<&str>,
    options: &Options,
    body: Body,
) -> io::Result<Thread> {
    let size = stack::size_for(options.stack_size).ok_or(io::ErrorKind::InvalidInput)?;
    // A thread inherits its starter's processors. If those are the wrong ones, the starter moves
    // it: left to move itself, it would first queue behind a starter that is pinned and busy. The
    // lock keeps the body, which may pin the thread, from running until then.
    let moving = (CpuSet::of_this_thread() != options.cpus).then(|| Arc::new(Mutex::new(())));
    let _moving = moving.as_ref().map(|moving| moving.lock());
    let start = Start {
        moving: moving.clone(),
        worker_mask: Some(options.signal_mask),
        ..Start::new(name, size, body)
    };
    let suits_std = || {
        (cfg!(miri) || !options.is_joined || is_in_executable())
            && stack::fits_with_room_to_spare(size)
    };
    let thread = create(&options.signal_mask, || {
        match Pass::to_start().filter(|_| suits_std()) {
            Some(pass) => spawn_from_std(name, size, start, pass),
            None => Pthread::spawn(size, start).map(Handle::Pthread),
        }
    })?;
    if moving.is_some() {
        options.cpus.bind(thread.as_pthread());
    }
    Ok(thread)
}

fn create(mask: &SignalMask, spawn: impl FnOnce() -> io::Result<Handle>) -> io::Result<Thread> {
    crate::sys::pin_library();
    // The new thread inherits a mask that blocks every signal that either thread's does, so neither
    // ever takes one that it should not.
    let previous = mask.add_to_this_thread();
    let handle = spawn();
    previous.apply();
    let thread = Thread(handle?);
    RUNNING.fetch_add(1, Relaxed);
    Ok(thread)
}

impl Thread {
    /// Waits until the process no longer counts the thread. A thread that joins itself detaches.
    pub(crate) fn join(self) {
        // SAFETY: both handles are live.
        if unsafe { libc::pthread_equal(self.as_pthread(), libc::pthread_self()) } != 0 {
            return;
        }
        let id = match self.0 {
            // std has no join with a limit. Relaxed: a join orders the store before these loads.
            #[cfg(all(target_os = "linux", not(miri)))]
            Handle::Std(handle, id) if super::join_limit::time_left().is_some() => {
                let thread = Pthread(handle.into_pthread_t() as libc::pthread_t);
                thread.join().map(|_| id.load(Relaxed))
            }
            Handle::Std(handle, id) => handle.join().ok().map(|()| id.load(Relaxed)),
            Handle::Pthread(handle) => handle.join(),
        };
        id.into_iter().for_each(os::await_removal);
    }

    fn as_pthread(&self) -> libc::pthread_t {
        match &self.0 {
            Handle::Std(handle, _) => handle.as_pthread_t() as libc::pthread_t,
            Handle::Pthread(handle) => handle.0,
        }
    }
}

/// What a new thread is handed.
struct Start {
    /// Null-terminated, within Linux's limit.
    name: Option<[u8; 16]>,
    /// Locked until the starter has given the thread its processors.
    moving: Option<Arc<Mutex<()>>>,
    /// The final mask of a thread that runs the user's tasks.
    worker_mask: Option<SignalMask>,
    body: Option<Body>,
    #[cfg(all(target_os = "linux", feature = "invoke"))]
    _allowance: Option<crate::sys::memory_limit::ThreadAllowance>,
}

impl Start {
    fn new(name: Option<&str>, _stack_size: usize, body: Body) -> Self {
        Self {
            name: name.map(shorten),
            moving: None,
            worker_mask: None,
            body: Some(body),
            #[cfg(all(target_os = "linux", feature = "invoke"))]
            _allowance: crate::sys::memory_limit::ThreadAllowance::new(_stack_size),
        }
    }

    /// The life of the thread. It returns the thread's id in the kernel.
    fn run(&mut self) -> usize {
        self.name.iter().for_each(os::set_name);
        if let Some(moving) = &self.moving {
            drop(moving.lock());
        }
        let _signal_stack = self.worker_mask.and_then(|mask| {
            mask.apply();
            SignalStack::if_wanted()
        });
        if let Some(body) = self.body.take() {
            std::mem::forget(catch_unwind(AssertUnwindSafe(body)));
            RUNNING.fetch_sub(1, Relaxed);
        }
        os::id()
    }
}

fn spawn_from_std(
    name: Option<&str>,
    stack_size: usize,
    mut start: Start,
    starting: Pass,
) -> io::Result<Handle> {
    thread_local! {
        /// Thread-local destructors run after std's tear-down, the newest first.
        static ENDING: Cell<Option<Pass>> = const { Cell::new(None) };
    }
    let mut builder = std::thread::Builder::new().stack_size(stack_size);
    if let Some(name) = name.and_then(|name| name.split('\0').next()) {
        builder = builder.name(name.to_owned());
    }
    let id = Arc::new(AtomicUsize::new(0));
    let own_id = id.clone();
    let handle = builder.spawn(move || {
        drop(starting);
        own_id.store(start.run(), Relaxed);
        ENDING.set(Pass::to_end());
    })?;
    Ok(Handle::Std(handle, id))
}

/// A thread from `pthread_create`.
#[derive(Debug)]
struct Pthread(libc::pthread_t);

// SAFETY: a `pthread_t`, a pointer on some systems, names its thread to every other thread.
unsafe impl Send for Pthread {}
// SAFETY: a shared reference only reads the name.
unsafe impl Sync for Pthread {}

impl Pthread {
    fn spawn(stack_size: usize, start: Start) -> io::Result<Self> {
        extern "C" fn enter(start: *mut c_void) -> *mut c_void {
            // The box is freed last: a thread's first call to the allocator maps an arena, which
            // would delay its first work.
            // SAFETY: `spawn` gave this box to this thread alone.
            unsafe { Box::from_raw(start.cast::<Start>()) }.run() as *mut c_void
        }

        let start = Box::into_raw(Box::new(start));
        let mut thread = MaybeUninit::uninit();
        // SAFETY: the attributes are initialised. `enter` takes over `start` if it gets to run.
        let error = stack::with_attributes(|attributes| unsafe {
            match libc::pthread_attr_setstacksize(attributes, stack_size) {
                0 => libc::pthread_create(thread.as_mut_ptr(), attributes, enter, start.cast()),
                error => error,
            }
        });
        if error != Some(0) {
            // SAFETY: no thread took `start`.
            drop(unsafe { Box::from_raw(start) });
            return Err(io::Error::from_raw_os_error(error.unwrap_or(libc::ENOMEM)));
        }
        // SAFETY: `pthread_create` succeeded, so it wrote the handle.
        Ok(Self(unsafe { thread.assume_init() }))
    }

    fn join(self) -> Option<usize> {
        let mut id = ptr::null_mut();
        #[cfg(all(target_os = "linux", not(miri)))]
        if let Some(left) = super::join_limit::time_left() {
            let end = (std::time::SystemTime::now() + left).duration_since(std::time::UNIX_EPOCH);
            let end = end.unwrap_or_default();
            // SAFETY: zeros are a valid time.
            let mut time: libc::timespec = unsafe { std::mem::zeroed() };
            (time.tv_sec, time.tv_nsec) = (end.as_secs() as _, end.subsec_nanos() as _);
            // SAFETY: the handle is live. It stays so if the join fails, and the drop detaches it.
            if unsafe { libc::pthread_timedjoin_np(self.0, &mut id, &time) } != 0 {
                return None;
            }
            std::mem::forget(self);
            return Some(id as usize);
        }
        // SAFETY: the handle is live, and is not used again.
        let error = unsafe { libc::pthread_join(ManuallyDrop::new(self).0, &mut id) };
        (error == 0).then_some(id as usize)
    }
}

impl Drop for Pthread {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { libc::pthread_detach(self.0) };
    }
}

fn shorten(name: &str) -> [u8; 16] {
    let mut bytes = [0; 16];
    let length = (0..16).rfind(|&end| name.is_char_boundary(end));
    let length = length.unwrap_or(0);
    bytes[..length].copy_from_slice(&name.as_bytes()[..length]);
    bytes
}

#[cfg(all(target_os = "linux", target_env = "gnu", not(loom)))]
pub(crate) use os::await_removal;

#[cfg(all(target_os = "linux", not(miri)))]
mod os {
    use std::time::{Duration, Instant};

    /// Ends the wait if a debugger keeps the dead thread, or its id has been reused.
    const LONGEST_REMOVAL: Duration = Duration::from_millis(200);

    pub(super) fn set_name(name: &[u8; 16]) {
        // SAFETY: the call reads at most 16 bytes.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    }

    pub(super) fn id() -> usize {
        // SAFETY: `gettid` takes no arguments.
        unsafe { libc::syscall(libc::SYS_gettid) as usize }
    }

    /// `pthread_join` returns a little before the kernel takes the thread out of `/proc`, where a
    /// host such as Python counts threads before it forks.
    pub(crate) fn await_removal(id: usize) {
        let started = Instant::now();
        let limit = crate::sys::thread::join_limit::time_left().unwrap_or(LONGEST_REMOVAL);
        // SAFETY: signal 0 only asks whether the thread exists.
        while unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, 0) } == 0
            && started.elapsed() < limit
        {
            std::thread::yield_now();
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod os {
    pub(super) fn set_name(_name: &[u8; 16]) {
        #[cfg(target_vendor = "apple")]
        // SAFETY: the name is null-terminated.
        unsafe {
            libc::pthread_setname_np(_name.as_ptr().cast());
        }
    }

    pub(super) fn id() -> usize {
        0
    }

    pub(crate) fn await_removal(_id: usize) {}
}
