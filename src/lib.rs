//! A data-parallel thread pool that keeps working after `fork()`.
