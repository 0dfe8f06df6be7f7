//! The manual: what the crate guarantees, and how to use each part.
//!
//! # In the repository
//!
//! These pages are the files of `docs/`, and paths in them start at the repository's root. That
//! folder also has `performance.md`, with the comparison and its charts, `contributing.md`, and
//! `internals/`.

/// Declares a module for each page, whose examples are doctests if its condition holds.
///
/// A page links to another by a label, such as `[pool.md]`, which it defines at its end as the
/// file, for a git host. The definitions here come first, so rustdoc uses them instead.
macro_rules! pages {
    ($($(#[doc = $summary:literal])+ $name:ident = $file:literal $(if $condition:meta)?;)*) => {
        pages! {
            @links concat!(
                $("[", $file, "]: crate::guide::", stringify!($name), "\n",)*
                "[performance.md]: crate::guide#in-the-repository\n",
            );
            $($($summary)+, $name, $file, all($($condition)?);)*
        }
    };
    (@links $links:expr; $($($summary:literal)+, $name:ident, $file:literal, $condition:meta;)*) => {$(
        $(#[doc = $summary])+
        #[doc = ""]
        #[doc = $links]
        #[cfg_attr(any(not(doctest), $condition), doc = include_str!(concat!("../docs/", $file)))]
        pub mod $name {}
    )*};
}

pages! {
    /// Short examples of each kind of loop and task.
    recipes = "recipes.md";
    /// The forms of rayon, OpenMP and pthreadpool, and ours.
    porting = "porting.md";
    /// Thread counts, guarantees, and life in a host program.
    pool = "pool.md";
    /// Workers' processors, priority, floating-point mode, stacks and signals.
    threads = "threads.md";
    /// What holds across a fork, and what cannot.
    forks = "forks.md";
    /// Timed calls, the cleanup registry and the fork check.
    invoker = "invoker.md" if all(target_os = "linux", feature = "invoke");
    /// Datasets, shared memory and seeds.
    loader = "loader.md" if all(target_os = "linux", feature = "loader");
    /// The replacement for `libpthreadpool`.
    c_library = "c-library.md";
    /// Forks under Python, and GNU OpenMP.
    python = "python.md";
    /// Writing a Python extension.
    python_extensions = "python-extensions.md";
    /// Making unchanged rayon programs fork-safe.
    rayon = "rayon.md";
    /// What was run where.
    platforms = "platforms.md";
    /// Limits, features, and the compatibility promise.
    limits = "limits.md";
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
