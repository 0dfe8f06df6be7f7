//! The functions that a worker can be asked to run.
//!
//! Each declaration brings two constructors. The first, of high priority, adds it to a list. The
//! second, of no priority and so after all of those, turns a process that was started as a worker
//! into one. A program with no declaration has neither.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::OnceLock;

use crate::fork::chain::{Chain, Linked};
use crate::process::channel::frame::{hash, Message};
use crate::process::child::link::Link;
use crate::sys::process::image::Image;

/// What a worker runs. It gets the caller's first message, and may go on talking over the link.
/// It must catch the panics of the user's code; one that escapes ends the worker.
pub type EntryPoint = fn(&mut Link, Message);

/// A function that a worker can run. Make one with `__declare!`.
pub struct Declaration {
    name: &'static str,
    entry: EntryPoint,
    /// Written by a constructor, and only ever read without waiting, which is safe after a fork.
    image: OnceLock<Option<Image>>,
    rest: Chain<Self>,
}

static DECLARATIONS: Chain<Declaration> = Chain::new();

/// Declares a function that workers can run, and gives its `&'static Declaration`.
#[doc(hidden)]
#[macro_export]
macro_rules! __declare {
    ($name:expr, $entry:expr) => {{
        static __DECLARATION: $crate::__process::Declaration =
            $crate::__process::Declaration::new($name, $entry);
        extern "C" fn __register() {
            __DECLARATION.register();
        }
        extern "C" fn __take_over() {
            $crate::__process::serve_before_main(&__DECLARATION);
        }
        #[used]
        #[link_section = ".init_array.00200"]
        static __REGISTER: extern "C" fn() = __register;
        #[used]
        #[link_section = ".init_array"]
        static __TAKE_OVER: extern "C" fn() = __take_over;
        &__DECLARATION
    }};
}

impl Declaration {
    #[doc(hidden)]
    pub const fn new(name: &'static str, entry: EntryPoint) -> Self {
        Self {
            name,
            entry,
            image: OnceLock::new(),
            rest: Chain::new(),
        }
    }

    #[doc(hidden)]
    pub fn register(&'static self) {
        let _ = self.image.set(Image::containing(self));
        DECLARATIONS.add(self);
    }

    pub(super) fn entry(&self) -> EntryPoint {
        self.entry
    }

    /// A number that names the function in every process of this build. It includes the
    /// declaration's address in its file, because two functions may have one name.
    pub(super) fn id(&self) -> u64 {
        let address = std::ptr::from_ref(self) as usize;
        let offset = self.image().map_or(0, |image| image.offset_of(address));
        hash(offset as u64, self.name.as_bytes())
    }

    pub(super) fn is_in_program(&self) -> bool {
        self.image().is_some_and(Image::is_program)
    }

    fn image(&self) -> Option<Image> {
        *self.image.get()?
    }
}

impl Linked for Declaration {
    fn rest(&self) -> &Chain<Self> {
        &self.rest
    }
}

impl std::fmt::Debug for Declaration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

pub(super) fn declarations() -> impl Iterator<Item = &'static Declaration> {
    DECLARATIONS.iter()
}

/// A number that differs between builds, and between sets of declared functions.
///
/// It rests on the linker's build id. Where that is missing and the worker may come from another
/// file, ask for `thorough`, which reads all the code once.
pub(super) fn fingerprint(thorough: bool) -> u64 {
    let sum = declarations().fold(0_u64, |sum, declaration| {
        let build_id = declaration.image().and_then(Image::build_id);
        sum.wrapping_add(hash(declaration.id(), build_id.unwrap_or_default()))
    });
    match declarations().last().and_then(Declaration::image) {
        Some(image) if thorough && image.build_id().is_none() => sum ^ code_hash(image),
        _ => sum,
    }
}

fn code_hash(image: Image) -> u64 {
    // Relaxed: the value stands alone, and threads that race compute the same one.
    static CACHED: AtomicU64 = AtomicU64::new(0);
    if CACHED.load(Ordering::Relaxed) == 0 {
        CACHED.store(image.read_only_parts().fold(0, hash), Ordering::Relaxed);
    }
    CACHED.load(Ordering::Relaxed)
}
