//! Calls any loop of any library with pthreadpool's interface, by name.
//!
//! The shapes are read from the names, not from the library's own table. Every argument travels as
//! one word, as it does on the 64-bit Linux ABIs.

use std::ffi::{c_void, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The loops of the 2021 interface.
const OLD: &str = "1d 1d_with_uarch 1d_tile_1d 2d 2d_tile_1d 2d_tile_2d 2d_tile_2d_with_uarch 3d
    3d_tile_1d 3d_tile_2d 3d_tile_2d_with_uarch 4d 4d_tile_1d 4d_tile_2d 4d_tile_2d_with_uarch 5d
    5d_tile_1d 5d_tile_2d 6d 6d_tile_1d 6d_tile_2d";
const LEGACY: &str = "1d 1d_tiled 2d 2d_tiled 3d_tiled 4d_tiled";
const NEW: &str = "1d_with_thread 1d_tile_1d_dynamic 1d_tile_1d_dynamic_with_thread
    1d_tile_1d_dynamic_with_uarch_with_thread 2d_with_thread 2d_tile_1d_with_uarch
    2d_tile_1d_with_uarch_with_thread 2d_tile_1d_dynamic 2d_tile_1d_dynamic_with_thread
    2d_tile_1d_dynamic_with_uarch_with_thread 2d_tile_2d_dynamic 2d_tile_2d_dynamic_with_thread
    2d_tile_2d_dynamic_with_uarch 3d_tile_1d_with_thread 3d_tile_1d_with_uarch
    3d_tile_1d_with_uarch_with_thread 3d_tile_1d_dynamic 3d_tile_1d_dynamic_with_thread
    3d_tile_1d_dynamic_with_uarch_with_thread 3d_tile_2d_dynamic 3d_tile_2d_dynamic_with_thread
    3d_tile_2d_dynamic_with_uarch 4d_tile_2d_dynamic 4d_tile_2d_dynamic_with_uarch";

/// It is above the highest index that is passed with it, as the interface allows.
pub const DEFAULT_UARCH: u32 = 7;

#[derive(Debug)]
pub struct EntryPoint {
    pub name: String,
    pub axes: usize,
    /// How many of the last axes are tiled.
    pub tiled: usize,
}

impl EntryPoint {
    /// Those that Debian's library has.
    pub fn shared() -> Vec<Self> {
        let old = Self::family("parallelize", OLD);
        old.chain(Self::family("compute", LEGACY)).collect()
    }

    pub fn all() -> Vec<Self> {
        let new = Self::family("parallelize", NEW);
        Self::shared().into_iter().chain(new).collect()
    }

    pub fn named(shape: &'static str) -> Self {
        Self::family("parallelize", shape).next().unwrap()
    }

    fn family(verb: &'static str, shapes: &'static str) -> impl Iterator<Item = Self> {
        shapes.split_whitespace().map(move |shape| {
            let number = |text: &str| text[..1].parse().unwrap();
            let axes = number(shape);
            let tiled = match shape.split_once("tile_") {
                Some((_, rest)) => number(rest),
                None => axes * usize::from(shape.ends_with("tiled")),
            };
            let name = format!("pthreadpool_{verb}_{shape}");
            Self { name, axes, tiled }
        })
    }

    pub fn is(&self, kind: &str) -> bool {
        self.name.contains(kind)
    }

    fn decode(&self, words: &[usize]) -> Callback {
        let mut words = words.iter().copied();
        let uarch = self.is("uarch").then(|| words.next().unwrap() as u32);
        let thread = self.is("with_thread").then(|| words.next().unwrap());
        let narrow = self.name.ends_with("dynamic_with_thread");
        Callback {
            uarch,
            thread: thread.map(|word| if narrow { word as u32 as usize } else { word }),
            piece: Piece {
                start: words.by_ref().take(self.axes).collect(),
                size: std::iter::repeat(1)
                    .take(self.axes - self.tiled)
                    .chain(words)
                    .collect(),
            },
        }
    }
}

/// The ranges of a loop, and its tile size on every axis: 1 where it is not tiled.
#[derive(Clone, Debug)]
pub struct Shape {
    pub ranges: Vec<usize>,
    pub tile: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece {
    pub start: Vec<usize>,
    pub size: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Callback {
    pub piece: Piece,
    pub uarch: Option<u32>,
    pub thread: Option<usize>,
}

type Receiver<'a> = &'a (dyn Fn(&[usize]) + Sync);

/// A task that takes `words` arguments after its context, which points to a `Receiver`.
fn task_taking(words: usize) -> usize {
    macro_rules! task {
        ($($word:ident)*) => {{
            extern "C" fn task(receiver: &Receiver<'_>, $($word: usize),*) {
                receiver(&[$($word),*]);
            }
            task as *const () as usize
        }};
    }
    match words {
        1 => task!(a),
        2 => task!(a b),
        3 => task!(a b c),
        4 => task!(a b c d),
        5 => task!(a b c d e),
        6 => task!(a b c d e f),
        7 => task!(a b c d e f g),
        8 => task!(a b c d e f g h),
        _ => unreachable!(),
    }
}

/// A library, which stays loaded.
#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

// SAFETY: any thread may look up a symbol.
unsafe impl Sync for Library {}

impl Library {
    pub fn open(path: &Path) -> Self {
        let name = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the name is a C string, and these libraries are safe to load.
        let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
        assert!(!library.is_null(), "cannot load {path:?}");
        Self(library)
    }

    /// Calls a function that takes the `arguments`, and ignores any more.
    fn call(self, name: &str, arguments: &[usize]) -> usize {
        type W = usize;
        type Function = extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W) -> W;

        let symbol = CString::new(name).unwrap();
        // SAFETY: the library is loaded, and the name is a C string.
        let function = unsafe { libc::dlsym(self.0, symbol.as_ptr()) };
        assert!(!function.is_null(), "{name} is not exported");
        // SAFETY: see the top of this file.
        let function = unsafe { std::mem::transmute::<*mut c_void, Function>(function) };
        let mut words = [0; 12];
        words[..arguments.len()].copy_from_slice(arguments);
        let [a, b, c, d, e, f, g, h, i, j, k, l] = words;
        function(a, b, c, d, e, f, g, h, i, j, k, l)
    }

    /// A pool of `threads`; for 0, the null pool.
    pub fn pool(self, threads: usize) -> Pool {
        let handle = match threads {
            0 => 0,
            _ => self.call("pthreadpool_create", &[threads]),
        };
        assert_eq!(handle == 0, threads == 0);
        Pool {
            library: self,
            handle,
            threads: threads.max(1),
        }
    }
}

pub struct Pool {
    library: Library,
    handle: usize,
    pub threads: usize,
}

impl Pool {
    pub fn run(
        &self,
        entry: &EntryPoint,
        shape: &Shape,
        flags: u32,
        task: impl Fn(Callback) + Sync,
    ) {
        let receiver: Receiver<'_> = &|words| task(entry.decode(words));
        let indices = usize::from(entry.is("uarch")) + usize::from(entry.is("with_thread"));
        let task = task_taking(indices + entry.axes + entry.tiled);
        self.run_raw(
            entry,
            shape,
            flags,
            [task, std::ptr::from_ref(&receiver) as usize],
        );
    }

    pub fn run_null_task(&self, entry: &EntryPoint, shape: &Shape) {
        self.run_raw(entry, shape, 0, [0, 0]);
    }

    fn run_raw(&self, entry: &EntryPoint, shape: &Shape, flags: u32, [task, context]: [usize; 2]) {
        let mut arguments = vec![self.handle, task, context];
        if entry.is("uarch") {
            arguments.extend([DEFAULT_UARCH as usize, 3]);
        }
        arguments.extend(&shape.ranges);
        arguments.extend(&shape.tile[entry.axes - entry.tiled..]);
        arguments.push(flags as usize);
        self.library.call(&entry.name, &arguments);
    }

    /// A loop's callbacks, in the order in which they came.
    pub fn record(&self, entry: &EntryPoint, shape: &Shape, flags: u32) -> Vec<Callback> {
        let callbacks = std::sync::Mutex::new(Vec::new());
        self.run(entry, shape, flags, |callback| {
            callbacks.lock().unwrap().push(callback)
        });
        callbacks.into_inner().unwrap()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.library.call("pthreadpool_destroy", &[self.handle]);
    }
}
