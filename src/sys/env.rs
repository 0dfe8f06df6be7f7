//! Environment variables, read without std's lock, which a forked child may have inherited held.

use std::ffi::CStr;

/// The variable's value, if it is set.
#[cfg(unix)]
pub(crate) fn get(name: &CStr) -> Option<Vec<u8>> {
    // SAFETY: `name` is a C string. `set_var` and `setenv` make it their caller's duty that no
    // other thread reads the environment meanwhile.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    // SAFETY: `getenv` returned a C string, which lives until the environment changes.
    (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) }.to_bytes().to_vec())
}

/// The variable's value, if it is set.
#[cfg(not(unix))]
pub(crate) fn get(name: &CStr) -> Option<Vec<u8>> {
    std::env::var_os(name.to_str().ok()?).map(std::ffi::OsString::into_encoded_bytes)
}

/// The variable's value, if it is a number of that type.
pub(crate) fn number<T: std::str::FromStr>(name: &CStr) -> Option<T> {
    trimmed(&get(name)?).parse().ok()
}

/// A value as text, without the spaces around it, or the byte-order mark that comes along when it is
/// read from a file.
pub(crate) fn trimmed(value: &[u8]) -> String {
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    String::from_utf8_lossy(value)
        .trim_matches(is_padding)
        .to_owned()
}
