//! How a thread waits for work that other threads have taken.

use super::context::Member;
use super::frame::Frame;
use super::spin::{Naps, Spinner};
use super::steal::Thief;
use crate::schedule::tuning::STEAL_DELAY;
use crate::sync::atomic::Ordering::Relaxed;

/// What a thread waits for.
pub(super) trait Awaited {
    fn is_done(&self) -> bool;

    /// Does some of the work on this thread, and says whether there was any. Unless it is
    /// `thorough`, it may overlook some.
    fn help(&mut self, _thorough: bool) -> bool {
        false
    }

    /// Asks that whoever finishes the work unpark this thread, or withdraws that. A frame's latch
    /// needs nothing here.
    fn set_sleeping(&self, _sleeping: bool) {}
}

impl Awaited for &Frame {
    #[inline]
    fn is_done(&self) -> bool {
        self.latch.is_done()
    }
}

/// Returns when the latch of `frame`, which this thread owns, has counted down.
#[inline(never)]
pub(super) fn wait_for_visitors(member: &Member<'_>, mut frame: &Frame) {
    wait_until(member, Some(frame), &mut frame, 0);
}

/// Returns when `awaited` is done. It starts to help after `delay` nanoseconds.
///
/// With a `frame`, the thread also runs that frame's descendants, and nothing else. So a lock that it
/// holds is never wanted by a stranger's task further up its stack, and the stack grows no deeper
/// than the recursion itself.
pub(super) fn wait_until(
    member: &Member<'_>,
    frame: Option<&Frame>,
    awaited: &mut impl Awaited,
    mut delay: u64,
) {
    let mut thief = frame.map(|frame| Thief::new(member, Some(frame)));
    let mut help = |awaited: &mut _, thorough| {
        Awaited::help(awaited, thorough) || run_broadcast(member) || {
            let visit = thief.as_mut().and_then(|thief| match thorough {
                true => thief.look_thoroughly(true),
                false => thief.look(true),
            });
            visit.map(|visit| visit.run(member)).is_some()
        }
    };
    'spin: while !awaited.is_done() {
        let mut spinner = Spinner::new();
        let mut next_look = std::mem::take(&mut delay);
        loop {
            if spinner.elapsed() >= next_look {
                if help(awaited, false) {
                    continue 'spin;
                }
                next_look = spinner.elapsed().saturating_add(STEAL_DELAY);
            }
            if !spinner.pause(member.shared.config.spin.longest) {
                break;
            }
            if awaited.is_done() {
                return;
            }
        }
        let mut naps = Naps::new();
        while !help(awaited, true) && sleep(member, frame, awaited, &mut naps) {}
    }
}

/// The one exception to the rule of descendants, in a rayon pool: the work that this thread waits for
/// may itself be waiting for a broadcast.
#[inline]
fn run_broadcast(member: &Member<'_>) -> bool {
    let queues = member.shared.queues.as_ref();
    let job = queues.and_then(|queues| queues.of(member.worker).broadcasts.take_oldest());
    job.map(|job| job()).is_some()
}

/// Sleeps once. True if nothing is known to have happened meanwhile.
#[cold]
fn sleep(
    member: &Member<'_>,
    frame: Option<&Frame>,
    awaited: &impl Awaited,
    naps: &mut Naps,
) -> bool {
    let waiters = &member.shared.sleep.sleeping_waiters;
    if let Some(frame) = frame {
        frame.latch.set_sleeping();
        waiters.fetch_add(1, Relaxed);
    }
    awaited.set_sleeping(true);
    if !awaited.is_done() {
        // A push does not fence, and so can miss this thread. The timeout makes up for that.
        member.place.parker.park(frame.map(|_| naps.next()));
    }
    awaited.set_sleeping(false);
    let was_notified = frame.is_some_and(|frame| {
        waiters.fetch_sub(1, Relaxed);
        !frame.latch.clear_sleeping()
    });
    !was_notified && !awaited.is_done()
}
