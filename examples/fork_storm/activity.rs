//! What the parent's threads are in the middle of. A child's copy of it shows where its fork landed.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

macro_rules! activities {
    ($($(#[$condition:meta])? $variant:ident: $name:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Activity { $($(#[$condition])? $variant),* }

        impl Activity {
            pub const ALL: &'static [Self] = &[$($(#[$condition])? Self::$variant),*];

            pub fn name(self) -> &'static str {
                [$($(#[$condition])? $name),*][self as usize]
            }
        }
    };
}

activities! {
    GlobalLoop: "a loop on the global pool",
    OwnedLoop: "a loop on an owned pool",
    Joins: "a tree of joins",
    Scope: "a scope",
    NestedLoops: "nested loops",
    Resize: "a resize",
    Shutdown: "a shutdown",
    Panic: "a loop or task that panics",
    FirstUse: "a pool's creation and first use",
    Drop: "a pool's drop",
    Call: "an invoker's call",
    Restart: "an invoker's kill and restart",
    Allocator: "a call to the allocator",
    Environment: "a write to the environment",
    Stdio: "a hold on the stdio locks",
    ParkingLot: "a wait for a parking_lot lock",
    #[cfg(storm_with_rayon)]
    RayonIterator: "a rayon iterator or join",
    #[cfg(storm_with_rayon)]
    RayonScope: "a rayon scope",
    #[cfg(storm_with_rayon)]
    RayonBroadcast: "a rayon broadcast",
    #[cfg(storm_with_rayon)]
    RayonSpawn: "rayon's detached jobs",
    #[cfg(storm_with_rayon)]
    RayonPool: "a rayon pool's whole life",
    #[cfg(storm_with_rayon)]
    RayonSpare: "a job on a spare rayon thread",
}

pub const COUNT: usize = Activity::ALL.len();

static THREADS_IN: [AtomicU32; COUNT] = [const { AtomicU32::new(0) }; COUNT];

impl Activity {
    pub fn during<R>(self, action: impl FnOnce() -> R) -> R {
        THREADS_IN[self as usize].fetch_add(1, SeqCst);
        let result = action();
        THREADS_IN[self as usize].fetch_sub(1, SeqCst);
        result
    }
}

/// A set of activities, a bit each.
#[derive(Clone, Copy)]
pub struct Landing(pub u32);

impl Landing {
    /// In a child, the activities that its fork interrupted.
    pub fn now() -> Self {
        let bit = |index: usize| u32::from(THREADS_IN[index].load(SeqCst) > 0) << index;
        Self((0..COUNT).map(bit).sum())
    }

    pub fn activities(self) -> impl Iterator<Item = Activity> {
        let all = Activity::ALL.iter().copied();
        all.filter(move |&activity| self.0 >> activity as u32 & 1 == 1)
    }
}

impl fmt::Display for Landing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.activities().map(Activity::name).collect();
        write!(formatter, "[{}]", names.join("; "))
    }
}
