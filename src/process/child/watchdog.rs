//! Ends a worker, and its process group, when its parent ends.
//!
//! `PR_SET_PDEATHSIG` would fire when the spawning *thread* ends, and the channel alone stays open
//! while a fork of the parent holds it. So a thread watches both the channel and the parent.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::sender::FrameSender;
use crate::sys;
use crate::sys::process::child::open_pidfd;
use crate::sys::process::current::exists;
use crate::sys::process::poll::{poll, PollFd};

/// How often the thread wakes: to look for the parent where there are no pidfds, and to count.
const TICK: Duration = Duration::from_millis(100);
/// Small, because it counts against the memory limit.
const STACK_SIZE: usize = 256 << 10;

/// The ticks for which this worker has run. Relaxed: the count publishes nothing.
static TICKS: AtomicU32 = AtomicU32::new(0);

/// Measures a time in a worker, both with and without what the worker spent stopped or frozen.
#[derive(Debug)]
pub(crate) struct RunClock {
    ticks: u32,
    started: Instant,
}

impl RunClock {
    pub(crate) fn start() -> Self {
        Self {
            ticks: TICKS.load(Relaxed),
            started: Instant::now(),
        }
    }

    /// The time that has passed, and the part of it for which the worker is known to have run.
    pub(crate) fn read(&self) -> (Duration, Duration) {
        let elapsed = self.started.elapsed();
        let counted = TICK * TICKS.load(Relaxed).wrapping_sub(self.ticks);
        // A tick may be under way at either end. If more are missing, the thread did not run.
        let was_suspended = elapsed > counted + 2 * TICK;
        (
            elapsed,
            if was_suspended {
                counted.saturating_sub(TICK)
            } else {
                elapsed
            },
        )
    }
}

pub(super) fn start(sender: &'static FrameSender, parent_pid: u32) -> io::Result<()> {
    // The channel's creator is not our parent if the launcher is a wrapper, such as a shell.
    // Either may be hidden from us, by a sandbox or a pid namespace.
    // gVisor names whoever asks as the creator, and then the parent's own word has to do.
    let owner = (sender.socket.creator())
        .map(|pid| {
            if pid == std::process::id() {
                parent_pid
            } else {
                pid
            }
        })
        .or(Some(parent_id()).filter(|&pid| pid > 0));
    let is_parent = owner == Some(parent_id());
    let pidfd = owner.and_then(|pid| Some(&*Box::leak(Box::new(open_pidfd(pid).ok()?))));
    let watch = move || {
        let mut interests = [
            PollFd::hang_up(sender.socket.as_fd()),
            pidfd.map_or(PollFd::NONE, |pidfd| PollFd::read(pidfd.as_fd())),
        ];
        let is_gone = |pid| {
            if is_parent {
                parent_id() != pid
            } else {
                !exists(pid)
            }
        };
        while !owner.is_some_and(is_gone) {
            if poll(&mut interests, Some(TICK)).is_err() {
                std::thread::sleep(TICK);
            }
            TICKS.fetch_add(1, Relaxed);
            // The function has closed a descriptor of ours, which says nothing about the parent.
            for interest in interests
                .iter_mut()
                .filter(|interest| interest.is_invalid())
            {
                *interest = PollFd::NONE;
            }
            if interests.iter().any(|interest| interest.is_ready()) {
                break;
            }
        }
        sender.group.kill_with_self()
    };
    sys::thread::spawn("forkpool-watch", STACK_SIZE, Box::new(watch)).map(drop)
}
