//! loom models of one team. loom reports a data race, a wrong count, or a deadlock.
#![allow(unsafe_code)]

pub(crate) mod fixtures;
mod loop_models;
mod ordering_models;
mod task_models;
