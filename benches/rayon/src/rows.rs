//! The calls that are timed. Those that have a result check it.

#[path = "../../peers/src/jobs/fib/forms.rs"]
pub mod fib;

use rayon::prelude::*;
use std::arch::asm;
use std::hint::black_box;

pub type Call = Box<dyn FnMut() + Send>;

#[derive(Clone, Copy)]
pub enum Timing {
    BackToBack,
    /// The process's CPU use, with a sleep before each call.
    IdleCpu,
}

pub struct Row {
    pub name: &'static str,
    /// Makes the data, and returns the call.
    pub prepare: fn() -> Call,
    pub timing: Timing,
    /// The argument of a row that the pools with only a `join` can run too.
    pub fib: Option<u32>,
}

impl Row {
    pub fn new(name: &'static str, prepare: fn() -> Call) -> Self {
        Self {
            name,
            prepare,
            timing: Timing::BackToBack,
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
            let pool = rayon::ThreadPoolBuilder::new()
                .build()
                .expect("the threads start");
            Box::new(move || pool.install(|| for_each(2, 1000)))
        }),
        Row::fib::<15>("fib-15"),
        Row::fib::<27>("fib-27"),
        Row {
            timing: Timing::IdleCpu,
            ..Row::new("idle-cpu", || Box::new(|| for_each(64, 3000)))
        },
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
