//! The crate root under which rayon-core's published unit tests find our core, and the two private
//! functions that they call.
#![allow(dead_code, unused_imports)]

pub use rayon_core::*;

#[rustfmt::skip]
mod compile_fail;
#[cfg(test)]
#[rustfmt::skip]
mod test;

macro_rules! test_modules {
    ($($module:ident)*) => {$(
        #[cfg(test)]
        mod $module {
            use crate::*;
            mod test;
        }
    )*};
}
test_modules!(broadcast join scope spawn thread_pool);

#[cfg(test)]
mod unwind {
    pub fn halt_unwinding<R>(body: impl FnOnce() -> R) -> std::thread::Result<R> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(body))
    }
}

#[cfg(test)]
mod registry {
    pub fn in_worker<R: Send>(body: impl FnOnce((), ()) -> R + Send) -> R {
        crate::scope(|_| body((), ()))
    }
}
