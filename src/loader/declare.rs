//! Declaring the function from which each worker builds its dataset.

use super::dataset::Dataset;
use super::failure::DatasetError;
use crate::process::Declaration;

/// Declares functions that build a [`Dataset`](crate::loader::Dataset) in each worker of a
/// [`Loader`](crate::loader::Loader).
///
/// The arguments and the batch must be [`Wire`](crate::invoke::Wire) types. The caller passes
/// several arguments as a tuple, and none as `()`. The name becomes a
/// [`DatasetFn`](crate::loader::DatasetFn).
///
/// ```
/// use forkpool::loader::{Dataset, DatasetError, Loader};
///
/// forkpool::dataset_fn! {
///     fn multiples(len: usize, step: usize) -> Result<Dataset<Vec<usize>>, DatasetError> {
///         Ok(Dataset::indexed(len, move |key| Ok(key.index() * step)))
///     }
/// }
///
/// let mut loader = Loader::builder(multiples, &(3, 10)).batch_size(2).workers(2).build()?;
/// let batches: Vec<_> = loader.epoch(0).collect::<Result<_, _>>()?;
/// assert_eq!(batches, [vec![0, 10], vec![20]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[macro_export]
macro_rules! dataset_fn {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident($($parameters:tt)*) -> $output:ty $body:block
    )*) => {$(
        $crate::__parameters! {
            __dataset_fn
            [$(#[$attribute])* $visibility fn $name -> $output $body] [] $($parameters)*
        }
    )*};
}

/// Writes the function out, given its parameters from `__parameters!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __dataset_fn {
    (
        [$(#[$attribute:meta])* $visibility:vis fn $name:ident -> $output:ty $body:block]
        [$(($argument:ident, $pattern:pat, $type:ty))*]
    ) => {
        $(#[$attribute])*
        #[allow(unused_parens, clippy::type_complexity)]
        $visibility fn $name() -> $crate::__process::DeclaredDataset<($($type),*), $output> {
            fn __build(($($pattern),*): ($($type),*)) -> $output $body
            let declaration = $crate::__declare!(
                ::core::concat!(::core::module_path!(), "::", ::core::stringify!($name)),
                |link, request| $crate::__process::serve_dataset(link, request, __build)
            );
            $crate::__process::DeclaredDataset::new(declaration, __build)
        }
    };
}

/// A function declared with [`dataset_fn!`](crate::dataset_fn), from an argument `A` to a dataset
/// with batches of type `B`.
// The macro makes a `fn`, and not a `const`, so that a variable may have the same name.
pub type DatasetFn<A, B> = fn() -> DeclaredDataset<A, Result<Dataset<B>, DatasetError>>;

/// What the name of a dataset function leads to.
#[doc(hidden)]
#[derive(Debug)]
pub struct DeclaredDataset<A, R> {
    pub(super) declaration: &'static Declaration,
    pub(super) build: fn(A) -> R,
}

impl<A, R> DeclaredDataset<A, R> {
    pub fn new(declaration: &'static Declaration, build: fn(A) -> R) -> Self {
        Self { declaration, build }
    }
}
