//! Ends a worker, and its process group, when its parent ends.
//!
//! `PR_SET_PDEATHSIG` would fire when the spawning *thread* ends, and the channel alone stays open
//! while a fork of the parent holds it. So a thread watches both the channel and the parent.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::parent_id;
use std::time::Duration;

use super::sender::FrameSender;
use crate::sys;
use crate::sys::process::child::open_pidfd;
use crate::sys::process::current::exists;
use crate::sys::process::poll::{poll, PollFd};

/// How often to look for the parent where there are no pidfds.
const TICK: Duration = Duration::from_millis(100);
/// Small, because it counts against the memory limit; or large, because the C library takes the
/// program's thread-local storage out of it.
const STACK_SIZES: [usize; 2] = [256 << 10, 64 << 20];

pub(super) fn start(sender: &'static FrameSender) -> io::Result<()> {
    // The channel's creator is not our parent if the launcher is a wrapper, such as a shell.
    // Either may be hidden from us, by a sandbox or a pid namespace.
    let owner = sender
        .socket
        .creator()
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
        let mut timeout = pidfd.is_none().then_some(TICK);
        while !owner.is_some_and(is_gone) {
            if poll(&mut interests, timeout).is_err() {
                std::thread::sleep(TICK);
            }
            // The function has closed a descriptor of ours, which says nothing about the parent.
            for interest in interests
                .iter_mut()
                .filter(|interest| interest.is_invalid())
            {
                (*interest, timeout) = (PollFd::NONE, Some(TICK));
            }
            if interests.iter().any(|interest| interest.is_ready()) {
                break;
            }
        }
        sender.group.kill_with_self()
    };
    let spawn = |stack_size| sys::thread::spawn("forkpool-watch", stack_size, Box::new(watch));
    spawn(STACK_SIZES[0])
        .or_else(|_| spawn(STACK_SIZES[1]))
        .map(drop)
}
