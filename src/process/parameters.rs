//! Takes a declared function's parameters apart.

/// Calls the macro `$then` with `$function`, and for each parameter a name of its own, its pattern
/// and its type.
#[doc(hidden)]
#[macro_export]
macro_rules! __parameters {
    ($then:ident $function:tt [$($done:tt)*] mut $name:ident: $type:ty $(, $($rest:tt)*)?) => {
        $crate::__parameters! { $then $function [$($done)* (argument, mut $name, $type)] $($($rest)*)? }
    };
    ($then:ident $function:tt [$($done:tt)*] $pattern:tt: $type:ty $(, $($rest:tt)*)?) => {
        $crate::__parameters! { $then $function [$($done)* (argument, $pattern, $type)] $($($rest)*)? }
    };
    ($then:ident $function:tt [$($done:tt)*] $($path:ident)::+ ($($fields:tt)*): $type:ty $(, $($rest:tt)*)?) => {
        $crate::__parameters! {
            $then $function [$($done)* (argument, $($path)::+($($fields)*), $type)] $($($rest)*)?
        }
    };
    ($then:ident $function:tt $done:tt) => {
        $crate::$then! { $function $done }
    };
}
