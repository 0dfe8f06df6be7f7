//! For resources that do not survive a fork, such as a GPU context.
//!
//! A library declares the resource when it creates it, and checks it before each use. A forked
//! child then gets an error that names the resource, and not a hang inside a driver.
//!
//! ```
//! use forkpool::fork_check::{ForkedError, Resource};
//!
//! static CONTEXT: Resource = Resource::new("the GPU context");
//!
//! fn create_context() {
//!     // ...
//!     CONTEXT.declare();
//! }
//!
//! fn launch_kernel() -> Result<(), ForkedError> {
//!     CONTEXT.check()?;
//!     // ...
//!     Ok(())
//! }
//! # create_context();
//! # launch_kernel().unwrap();
//! ```
//!
//! The program chooses what a fork leads to, with [`set_policy`], and exempts a fork that it knows
//! to be harmless, with [`allow_forks`]. Starting a worker process is not a fork. A fork that runs
//! no hooks, such as `_Fork`, is not reported in the parent, and still fails the child's checks.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::catch_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};

use crate::fork::chain::{Chain, Linked};
use crate::fork::hooks::Handlers;
use crate::fork::Generation;

// Every ordering here is Relaxed: each word stands alone, and publishes nothing.

static RESOURCES: Chain<Resource> = Chain::new();
/// A [`Policy`], as one word, so that a fork cannot find it half written.
static POLICY: AtomicPtr<()> = AtomicPtr::new(Policy::FAIL as *mut ());
static HANDLERS: Handlers = Handlers::new(|| (), in_parent, in_child);

thread_local! {
    /// How many [`ForksAllowed`] this thread holds.
    static GUARDS: Cell<usize> = const { Cell::new(0) };
}

/// What a fork leads to while a [`Resource`] is declared.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Policy {
    /// Nothing. Checks pass in the child.
    Ignore,
    /// The parent logs a warning for each resource. Checks pass in the child.
    ///
    /// It logs from inside a fork handler. A logger that takes its own lock in a fork handler may
    /// hold it by then, and the fork deadlocks. With such a logger, use a callback that does not log.
    Log,
    /// Checks fail in the child.
    #[default]
    Fail,
    /// The parent calls this function for each resource, and checks fail in the child.
    ///
    /// It runs on the forking thread, before `fork()` returns, and must not itself fork.
    Callback(fn(&Resource)),
}

impl Policy {
    // No function lies at these addresses.
    const IGNORE: usize = 0;
    const LOG: usize = 1;
    const FAIL: usize = 2;

    #[allow(unsafe_code)]
    fn current() -> Self {
        let word = POLICY.load(Relaxed);
        match word as usize {
            Self::IGNORE => Self::Ignore,
            Self::LOG => Self::Log,
            Self::FAIL => Self::Fail,
            // SAFETY: `set_policy` stores nothing else but functions of this type.
            _ => Self::Callback(unsafe { std::mem::transmute::<*mut (), fn(&Resource)>(word) }),
        }
    }

    /// The policy for a fork that this thread makes now.
    fn for_this_thread() -> Self {
        match GUARDS.get() {
            0 => Self::current(),
            _ => Self::Ignore,
        }
    }

    fn fails_checks(self) -> bool {
        matches!(self, Self::Fail | Self::Callback(_))
    }
}

/// Sets what later forks lead to, for the whole process. The default is [`Policy::Fail`].
pub fn set_policy(policy: Policy) {
    let word = match policy {
        Policy::Ignore => Policy::IGNORE as *mut (),
        Policy::Log => Policy::LOG as *mut (),
        Policy::Fail => Policy::FAIL as *mut (),
        Policy::Callback(callback) => callback as *mut (),
    };
    POLICY.store(word, Relaxed);
}

/// Something that a forked child cannot use. Keep it in a `static`.
pub struct Resource {
    name: &'static str,
    /// One of the constants, or the bits of the generation that declared it, which are odd.
    state: AtomicU32,
    rest: Chain<Self>,
}

impl Resource {
    const ABSENT: u32 = 0;
    /// Inherited through a fork that fails checks.
    const LOST: u32 = 2;
    /// Inherited only through forks that do not.
    const USABLE: u32 = 4;

    /// A resource that does not exist yet. `name` appears in logs and errors.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            state: AtomicU32::new(Self::ABSENT),
            rest: Chain::new(),
        }
    }

    /// The name that it was given.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Says that the resource now exists in this process. A child that has built its own calls
    /// this again.
    pub fn declare(&'static self) {
        HANDLERS.enable();
        RESOURCES.add(self);
        self.state.store(Generation::current().bits(), Relaxed);
    }

    /// Says that the resource is gone, so that later forks are of no concern.
    pub fn withdraw(&self) {
        self.state.store(Self::ABSENT, Relaxed);
    }

    /// Checks that this process did not inherit the resource. It takes no lock and makes no system
    /// call.
    ///
    /// # Errors
    ///
    /// In a child that was forked while the resource was declared, under a [`Policy`] that fails
    /// checks and with no [`allow_forks`] guard; and in that child's own children.
    pub fn check(&self) -> Result<(), ForkedError> {
        let is_lost = match self.state.load(Relaxed) {
            Self::ABSENT | Self::USABLE => false,
            Self::LOST => true,
            // Another generation means a fork that ran no hooks, such as `_Fork`.
            bits => {
                bits != Generation::current().bits() && Policy::for_this_thread().fails_checks()
            }
        };
        if is_lost {
            return Err(ForkedError {
                resource: self.name,
            });
        }
        Ok(())
    }
}

impl Linked for Resource {
    fn rest(&self) -> &Chain<Self> {
        &self.rest
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resource").field(&self.name).finish()
    }
}

/// A resource was used in a forked child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForkedError {
    resource: &'static str,
}

impl ForkedError {
    /// The name of the resource.
    pub fn resource(&self) -> &'static str {
        self.resource
    }
}

impl fmt::Display for ForkedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} was created before this process was forked, and cannot be used here",
            self.resource
        )
    }
}

impl std::error::Error for ForkedError {}

/// Exempts this thread's forks, until the guard is dropped: they are neither logged nor handed to
/// the callback, and checks pass in their children. Guards nest.
pub fn allow_forks() -> ForksAllowed {
    GUARDS.set(GUARDS.get() + 1);
    ForksAllowed(PhantomData)
}

/// The guard that [`allow_forks`] returns.
#[derive(Debug)]
#[must_use = "forks are allowed only while the guard lives"]
pub struct ForksAllowed(PhantomData<*const ()>);

impl Drop for ForksAllowed {
    fn drop(&mut self) {
        GUARDS.set(GUARDS.get() - 1);
    }
}

/// Logs and calls back in the parent, because in the child any lock may be held for ever.
fn in_parent() {
    let (policy, generation) = (Policy::for_this_thread(), Generation::current().bits());
    for resource in RESOURCES
        .iter()
        .filter(|resource| resource.state.load(Relaxed) == generation)
    {
        // A panic cannot cross the C library, and has been printed by its hook.
        std::mem::forget(catch_unwind(std::panic::AssertUnwindSafe(
            || match policy {
                Policy::Log => {
                    log::warn!(target: "forkpool", "the process forked, and {} will not work in the child", resource.name);
                }
                Policy::Callback(callback) => callback(resource),
                Policy::Ignore | Policy::Fail => {}
            },
        )));
    }
}

fn in_child() {
    let state = match Policy::for_this_thread().fails_checks() {
        true => Resource::LOST,
        false => Resource::USABLE,
    };
    for resource in RESOURCES.iter() {
        if !matches!(
            resource.state.load(Relaxed),
            Resource::ABSENT | Resource::LOST
        ) {
            resource.state.store(state, Relaxed);
        }
    }
}
