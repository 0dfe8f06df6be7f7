//! Ends a worker, and its process group, when its parent ends.
//!
//! `PR_SET_PDEATHSIG` would fire when the spawning *thread* ends, and the channel alone stays open
//! while a fork of the parent holds it. So a thread watches both the channel and the parent.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::sender::{log_wait, FrameSender};
use crate::sys;
use crate::sys::process::child::open_pidfd;
use crate::sys::process::current::exists;
use crate::sys::process::poll::{poll, PollFd};

/// How often the thread wakes: to look for the parent where there are no pidfds, and to keep time.
const TICK: Duration = Duration::from_millis(100);
/// Small, because it counts against the memory limit.
const STACK_SIZE: usize = 256 << 10;

/// A longer gap between two ticks means that the worker was stopped or frozen.
const LONGEST_TICK: Duration = Duration::from_millis(250);

/// The microseconds for which the watchdog has seen this worker run. Relaxed: it publishes nothing.
static RUN_TIME: AtomicU64 = AtomicU64::new(0);

/// Measures a time in a worker, both with and without what the worker spent stopped, frozen or
/// waiting for the parent to take its log records.
#[derive(Debug)]
pub(crate) struct RunClock {
    run_time: u64,
    log_wait: Duration,
    started: Instant,
}

impl RunClock {
    pub(crate) fn start() -> Self {
        Self {
            run_time: RUN_TIME.load(Relaxed),
            log_wait: log_wait(),
            started: Instant::now(),
        }
    }

    /// The time that has passed, and the part of it for which the worker is known to have run.
    pub(crate) fn read(&self) -> (Duration, Duration) {
        let elapsed = self.started.elapsed();
        let counted = Duration::from_micros(RUN_TIME.load(Relaxed) - self.run_time);
        // The tick that is under way is not counted yet, and the first began before the start.
        let was_suspended = elapsed > counted + LONGEST_TICK;
        let awake = if was_suspended {
            counted.saturating_sub(TICK)
        } else {
            elapsed
        };
        (elapsed, awake.saturating_sub(log_wait() - self.log_wait))
    }
}

pub(in crate::process) fn start(sender: &'static FrameSender, parent_pid: u32) -> io::Result<()> {
    // The channel's creator is not our parent if the launcher is a wrapper, such as a shell.
    // Either may be hidden from us, by a sandbox or a pid namespace.
    // gVisor names whoever asks as the creator, so there we use the pid from the hello.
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
        let (mut last_tick, mut has_channel) = (Instant::now(), true);
        while !owner.is_some_and(is_gone) {
            if poll(&mut interests, Some(TICK)).is_err() {
                std::thread::sleep(TICK);
            }
            let gap = std::mem::replace(&mut last_tick, Instant::now()).elapsed();
            if gap <= LONGEST_TICK {
                RUN_TIME.fetch_add(gap.as_micros() as u64, Relaxed);
            }
            has_channel &= !interests[0].is_invalid();
            // gVisor's `poll` does not report a socket's hang-up.
            if has_channel && sender.socket.is_at_end() {
                break;
            }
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
