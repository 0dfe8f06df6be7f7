//! The arguments that `axis_chunks` accepts: whatever converts into a view, and `ArrayRef`.
//!
//! ndarray has no conversion from a reference to an `ArrayRef` into a view, and Rust refuses an
//! impl for that type beside a blanket one, since ndarray could add the conversion. So the two
//! impls differ in a type parameter: a dimension in one, and [`OfRef`] of it in the other. A third
//! parameter would be plainer, but would break every call that names the function's two.
//!
//! The tile sources cannot do the same: their size may be all that settles the dimension, as for
//! `&[[T; N]; M]`, and the compiler does not infer a parameter from its associated type.

use std::marker::PhantomData;

use ndarray::{ArrayRef, ArrayView, ArrayViewMut, Dimension};

/// Stands for the dimension `D` when the argument is an `ArrayRef`.
#[derive(Debug)]
pub struct OfRef<D>(PhantomData<D>);

/// A dimension, or [`OfRef`] of one.
pub trait ArrayDim {
    type Dim: Dimension;
}

impl<D: Dimension> ArrayDim for D {
    type Dim = D;
}

impl<D: Dimension> ArrayDim for OfRef<D> {
    type Dim = D;
}

macro_rules! view_conversion {
    ($trait:ident, $view:ident, $method:ident $(, $mutable:tt)?) => {
        #[diagnostic::on_unimplemented(note = "pass a view, or a reference to an array")]
        pub trait $trait<'a, T, D: ArrayDim> {
            fn view_of(self) -> $view<'a, T, D::Dim>;
        }

        impl<'a, T: 'a, D: Dimension, A: Into<$view<'a, T, D>>> $trait<'a, T, D> for A {
            #[inline]
            fn view_of(self) -> $view<'a, T, D> {
                self.into()
            }
        }

        impl<'a, T, D: Dimension> $trait<'a, T, OfRef<D>> for &'a $($mutable)? ArrayRef<T, D> {
            #[inline]
            fn view_of(self) -> $view<'a, T, D> {
                self.$method()
            }
        }
    };
}
view_conversion!(IntoView, ArrayView, view);
view_conversion!(IntoViewMut, ArrayViewMut, view_mut, mut);
