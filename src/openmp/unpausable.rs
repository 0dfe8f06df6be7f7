//! Why a copy of libgomp cannot be paused, and what to do about it.

use std::fmt;
use std::path::{Path, PathBuf};

/// A copy of libgomp that cannot be paused, so that a forked child may hang in it.
///
/// It displays as one line: the path, the cause and the remedy.
#[derive(Clone, Debug)]
pub struct Unpausable {
    path: PathBuf,
    cause: Cause,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cause {
    /// It has no `omp_pause_resource_all`, which came with GCC 9.
    TooOld,
    /// The forking thread is inside one of its parallel regions.
    InsideRegion,
    /// Its threads may have been lost in an earlier fork. A pause would wait for them for ever.
    LostThreads,
    /// The forking thread has a team outside any region. A pause would free what that team uses.
    TeamOutsideRegion,
}

impl Unpausable {
    pub(super) fn new(path: &Path, cause: Cause) -> Self {
        let path = path.to_owned();
        Self { path, cause }
    }

    /// The library's file.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl fmt::Display for Unpausable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cause, remedy) = match self.cause {
            Cause::TooOld => (
                "it is too old to have omp_pause_resource_all",
                "Upgrade the package that brought it, or load a newer libgomp first, with \
                 LD_PRELOAD=libgomp.so.1",
            ),
            Cause::InsideRegion => (
                "this thread is inside one of its parallel regions",
                "Fork outside the region, or exec at once",
            ),
            Cause::LostThreads => (
                "it may have lost its threads when this process was itself forked",
                "Turn pausing on in the first process, before it forks",
            ),
            Cause::TeamOutsideRegion => (
                "this thread has run a task reduction or a target nowait outside a parallel region",
                "Run that construct inside a region, or fork from another thread",
            ),
        };
        write!(
            formatter,
            "{} cannot be paused, because {cause}. A forked child may hang in OpenMP. {remedy}.",
            self.path.display()
        )
    }
}
