//! The pool in forked children.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[path = "../support/mod.rs"]
mod support;

mod any_moment;
mod generations;
mod hooks;
mod limits;
mod odd_forks;
#[allow(dead_code)]
#[path = "../invoker/seccomp.rs"]
mod seccomp;

#[global_allocator]
static ALLOCATOR: support::Counting = support::Counting;
