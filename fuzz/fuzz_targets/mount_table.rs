//! No mount table makes its parser panic, and every path survives the kernel's escapes.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| forkpool::__process::mount_table(data));
