//! How a call gets onto one of a pool's threads.

use super::attachment::Attachment;
use super::stand_in::StandIn;
use super::workers::Workers;
use crate::runtime::context::{run_serially, Context, Member};
use crate::runtime::job_queues::Holder;
use crate::runtime::spin::Spinner;
use crate::runtime::tasks;
use crate::schedule::tuning::YIELD_INTERVAL;

/// `task` as a closure that can be erased without a box. It stores the result, and runs at most once.
#[inline]
fn erasable<'a, T, R: Send>(
    task: impl FnOnce(T) -> R + Send + 'a,
    result: &'a mut Option<R>,
) -> impl FnMut(T) + Send + 'a {
    let mut task = Some(task);
    move |argument| *result = task.take().map(|task| task(argument))
}

const RAN: &str = "a call that returns has run its task";

impl Workers {
    /// Runs `task` on a thread that has one of this pool's indices: this one, if it has or can get one.
    pub fn enter<R: Send>(&self, task: impl FnOnce() -> R + Send) -> R {
        let mut result = None;
        self.enter_erased(&mut erasable(|()| task(), &mut result));
        result.expect(RAN)
    }

    fn enter_erased(&self, task: &mut (dyn FnMut(()) + Send)) {
        if !self.is_live() {
            return self.run_inline(|| task(()));
        }
        Attachment::with_current(|current| match current {
            Some(own) if std::ptr::eq(own.workers, self) => own.with_member(|_, _| task(())),
            None if self.take_first_index() => {
                let _release = FirstIndex(self);
                // SAFETY: this thread has just taken index 0.
                unsafe { self.as_caller(|_, _| task(())) }
            }
            _ => self.hand_over(|| task(())),
        });
    }

    /// Runs `task` as if this thread were the only one of a pool that is not live.
    pub(super) fn run_inline<R>(&self, task: impl FnOnce() -> R) -> R {
        if self.current_index().is_some() {
            return task();
        }
        let stand_in = self.without_threads.as_ref();
        let _only_caller = stand_in
            .filter(|_| self.guard().holds())
            .and_then(StandIn::hold);
        // Serial, or a `join` would go to the team that the thread was working for until now.
        Attachment::new(self, None).during(|| run_serially(task))
    }

    /// The worker that shares index 0 is often about to let go, so this waits a little for that: no
    /// longer than handing the call over would take.
    #[inline]
    fn take_first_index(&self) -> bool {
        let mut spinner = None;
        loop {
            if self.queues().needs_first_index() {
                return false;
            }
            match self.queues().take_first_index(Holder::Caller) {
                Some(Err(Holder::Worker))
                    if spinner
                        .get_or_insert_with(Spinner::new)
                        .pause(2 * YIELD_INTERVAL) => {}
                outcome => return outcome == Some(Ok(())),
            }
        }
    }
}

/// A caller's hold on index 0.
struct FirstIndex<'a>(&'a Workers);

impl Drop for FirstIndex<'_> {
    #[inline]
    fn drop(&mut self) {
        let queues = self.0.queues();
        queues.release_first_index();
        if queues.has_open_jobs() {
            queues.wake_for_waiting(&self.0.shared.sleep);
        }
    }
}

/// The membership of `context`, if that is of a rayon pool in this process.
#[inline]
fn rayon_member(context: &Context) -> Option<&Member<'_>> {
    // SAFETY: the guard that set it is further up this thread's stack.
    let member = unsafe { context.member.as_ref() }?;
    (member.shared.queues.is_some() && member.guard.holds()).then_some(member)
}

/// Runs both closures in this thread's pool, or else in the `global` one. Each is told whether it was
/// stolen or came from outside the pool.
#[inline]
pub fn join<RA: Send, RB: Send>(
    global: fn() -> &'static Workers,
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    let context = Context::current();
    match rayon_member(&context) {
        Some(member) => tasks::join(member, &context, move || a(false), b),
        None => enter_and_join(global, a, b),
    }
}

/// Out of line, so that its variables take no room in each frame of a recursion.
#[inline(never)]
fn enter_and_join<RA: Send, RB: Send>(
    global: fn() -> &'static Workers,
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    let (mut first, mut second) = (None, None);
    join_erased(
        global,
        &mut erasable(a, &mut first),
        &mut erasable(b, &mut second),
    );
    first.zip(second).expect(RAN)
}

fn join_erased(
    global: fn() -> &'static Workers,
    a: &mut (dyn FnMut(bool) + Send),
    b: &mut (dyn FnMut(bool) + Send),
) {
    Workers::with_current(|current| {
        let is_outside = current.is_none();
        current.unwrap_or_else(|| global()).enter_erased(&mut |()| {
            let (a, b) = (|| a(is_outside), |stolen| b(stolen || is_outside));
            let context = Context::current();
            match rayon_member(&context) {
                Some(member) => tasks::join(member, &context, a, b),
                None => tasks::join_serially(a, b),
            };
        });
    });
}
