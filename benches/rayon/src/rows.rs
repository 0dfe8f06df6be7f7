//! The calls that are timed. Those that have a result check it.

#[path = "../../peers/src/jobs/fib/forms.rs"]
pub mod fib;

use rayon::prelude::*;
use std::arch::asm;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::OnceLock;
use std::thread;

pub type Call = Box<dyn FnMut() + Send>;

/// The row that shows the process's CPU use, with a sleep before each call.
pub const IDLE_CPU: &str = "idle-cpu";

/// The levels of tasks below the body of a tree's scope.
const TREE_DEPTH: u32 = 7;

pub struct Row {
    pub name: &'static str,
    /// Makes the data, and returns the call.
    pub prepare: fn() -> Call,
    /// Whether the call blocks in a way that would take a thread from the pool.
    pub is_only_from_outside: bool,
    /// The argument of a row that the pools with only a `join` can run too.
    pub fib: Option<u32>,
}

impl Row {
    pub fn new(name: &'static str, prepare: fn() -> Call) -> Self {
        Self {
            name,
            prepare,
            is_only_from_outside: false,
            fib: None,
        }
    }

    fn fib<const N: u32>(name: &'static str) -> Self {
        Self {
            fib: Some(N),
            ..Self::new(name, || Box::new(checked_fib(N, fib::rayon)))
        }
    }
}

pub fn all() -> Vec<Row> {
    vec![
        Row::new("iter-2us", || Box::new(|| for_each(2, 1000))),
        Row::new("iter-20us", || Box::new(|| for_each(64, 300))),
        Row::new("iter-200us", || Box::new(|| for_each(64, 3000))),
        Row::new("iter-nested", || Box::new(nested)),
        Row::new("sum-64k", sum),
        Row::new("filter-100k", filter),
        Row::new("sort-1m", sort),
        Row::new("scope-100", || Box::new(scope)),
        Row::new("install-2us", || {
            let pool = new_pool();
            Box::new(move || pool.install(|| for_each(2, 1000)))
        }),
        Row::new("scope-tree", || {
            Box::new(|| rayon::scope(|scope| scope_tree(scope, TREE_DEPTH)))
        }),
        Row::new("fifo-tree", || {
            Box::new(|| rayon::scope_fifo(|scope| fifo_tree(scope, TREE_DEPTH)))
        }),
        Row {
            is_only_from_outside: true,
            ..Row::new("spawn-flood", || Box::new(spawn_flood))
        },
        Row::new("cross-pool", cross_pool),
        Row::new("broadcast", || {
            Box::new(|| _ = rayon::broadcast(|_| work(100)))
        }),
        Row::new("new-pool", || {
            Box::new(|| new_pool().install(|| for_each(64, 100)))
        }),
        Row::fib::<15>("fib-15"),
        Row::fib::<27>("fib-27"),
        Row::new(IDLE_CPU, || Box::new(|| for_each(64, 3000))),
        #[cfg(feature = "crates")]
        Row::new("rten-gemm-64", || crate::crates::gemm(64, 64, 64)),
        #[cfg(feature = "crates")]
        Row::new("rten-gemm-512", || crate::crates::gemm(512, 512, 512)),
        #[cfg(feature = "crates")]
        Row::new("rten-gemm-tall", || crate::crates::gemm(4096, 128, 32)),
        #[cfg(feature = "crates")]
        Row::new("tokenizers-4", || crate::crates::encode_batch(4)),
        #[cfg(feature = "crates")]
        Row::new("tokenizers-256", || crate::crates::encode_batch(256)),
    ]
}

/// A call that computes the `n`th Fibonacci number with `compute`, and checks it.
pub fn checked_fib(n: u32, mut compute: impl FnMut(u32) -> u64) -> impl FnMut() {
    let expected = fib::expected(n);
    move || assert_eq!(compute(black_box(n)), expected)
}

/// A chain of dependent multiplies.
#[inline(never)]
fn work(steps: usize) {
    let mut value = 1_u64;
    for _ in 0..steps {
        value = value.wrapping_mul(0x5851_f42d_4c95_7f2d);
        // SAFETY: there is no instruction. It hides the value, so that no step is saved.
        unsafe { asm!("/* {0} */", inout(reg) value, options(nomem, nostack)) };
    }
}

fn for_each(items: usize, steps: usize) {
    (0..items).into_par_iter().for_each(|_| work(steps));
}

fn nested() {
    let inner = |item| for_each(if item == 0 { 400 } else { 4 }, 1000);
    (0..16).into_par_iter().for_each(inner);
}

fn scope() {
    rayon::scope(|scope| (0..100).for_each(|_| scope.spawn(|_| work(200))));
}

fn scope_tree(scope: &rayon::Scope<'_>, depth: u32) {
    work(30);
    if depth > 0 {
        (0..4).for_each(|_| scope.spawn(move |scope| scope_tree(scope, depth - 1)));
    }
}

fn fifo_tree(scope: &rayon::ScopeFifo<'_>, depth: u32) {
    work(30);
    if depth > 0 {
        (0..4).for_each(|_| scope.spawn_fifo(move |scope| fifo_tree(scope, depth - 1)));
    }
}

/// The caller sleeps until the last of its spawns has run.
fn spawn_flood() {
    const SPAWNS: usize = 10_000;
    // It guards no data, so accesses are relaxed.
    static LEFT: AtomicUsize = AtomicUsize::new(0);
    static CALLER: OnceLock<thread::Thread> = OnceLock::new();
    let caller = CALLER.get_or_init(thread::current);
    LEFT.store(SPAWNS, Relaxed);
    for _ in 0..SPAWNS {
        rayon::spawn(|| {
            work(100);
            if LEFT.fetch_sub(1, Relaxed) == 1 {
                caller.unpark();
            }
        });
    }
    while LEFT.load(Relaxed) > 0 {
        thread::park();
    }
}

fn new_pool() -> rayon::ThreadPool {
    let pool = rayon::ThreadPoolBuilder::new().build();
    pool.expect("the threads start")
}

fn cross_pool() -> Call {
    let pool = new_pool();
    let item = move |_| pool.install(|| for_each(16, 2000));
    Box::new(move || (0..64).into_par_iter().for_each(&item))
}

fn sum() -> Call {
    let numbers: Vec<u32> = (0..1 << 16).collect();
    let expected: u64 = numbers.iter().map(|&n| u64::from(n)).sum();
    Box::new(move || {
        let sum: u64 = black_box(&numbers).par_iter().map(|&n| u64::from(n)).sum();
        assert_eq!(sum, expected);
    })
}

fn filter() -> Call {
    let numbers: Vec<u64> = (0..100_000).collect();
    Box::new(move || {
        let even: Vec<_> = numbers.par_iter().copied().filter(|n| n % 2 == 0).collect();
        assert_eq!(black_box(even).len(), 50_000);
    })
}

/// The time includes a copy of the unsorted numbers.
fn sort() -> Call {
    let mut random = fastrand::Rng::with_seed(1);
    let unsorted: Vec<_> = (0..1_000_000).map(|_| random.u64(..)).collect();
    let mut numbers = unsorted.clone();
    Box::new(move || {
        numbers.copy_from_slice(&unsorted);
        numbers.par_sort_unstable();
        assert!(numbers.iter().step_by(1000).is_sorted());
    })
}
