//! The life of one of a pool's own threads.

use super::settings::Handler;
use super::standby::Standby;
use super::team::RayonTeam;
use super::thread::{Role, WorkerThread};
use super::turns::ThreadHandle;
use crate::runtime::context::{run_serially, Member};
use crate::runtime::{run_worker, Lease, Occasion};

impl RayonTeam {
    /// Works as the thread that starts with `index`, until the pool is dropped and has no jobs left. The
    /// thread has `stack_size` bytes of stack.
    pub(super) fn run_thread(&self, index: usize, stack_size: usize) {
        let (worker, role) = (
            if index == 0 { self.count() } else { index },
            Role::Worker(stack_size),
        );
        let in_place = |body: &dyn Fn(&Member<'_>)| {
            Member::as_worker(&self.team, worker, |member| {
                let thread = WorkerThread::new(self, &self.handles[worker - 1], role, Some(member));
                thread.run(|| run_serially(|| body(member)));
            });
        };
        let (start, exit) = (&self.settings.start_handler, &self.settings.exit_handler);
        let Some(standby) = self.standby().filter(|_| index == 0) else {
            return in_place(&|member| {
                self.call_handler(start, index, member);
                run_worker(member, &|_| false);
                self.call_handler(exit, index, member);
            });
        };
        if start.is_some() {
            in_place(&|member| self.call_handler(start, index, member));
            standby.leave_place();
        }
        let is_needed = || self.jobs().is_open() || self.jobs().has_broadcast();
        while !self.team.is_stopping() {
            self.serve_guest(standby, role);
            if is_needed() && standby.try_take_place() {
                in_place(&|member| run_worker(member, &|_| !is_needed()));
                standby.leave_place();
            } else {
                standby.parker.park(None);
            }
        }
        in_place(&|member| self.call_handler(exit, index, member));
    }

    /// Runs the start or the exit handler as a task, since it may make parallel calls.
    fn call_handler(&self, handler: &Handler<usize>, index: usize, member: &Member<'_>) {
        if let Some(handler) = handler {
            self.open_from_outside();
            self.run_as(member, &mut |_| {
                WorkerThread::run_closure(|| self.catch(|| handler(index)))
            });
            self.close();
        }
    }

    /// Runs the broadcast that a guest has handed to this thread, if one has, under the guest's index.
    fn serve_guest(&self, standby: &Standby, role: Role) {
        standby.serve(self.team.parker_of(self.count()), |broadcast, index| {
            let lease = Lease::new(self.team.clone());
            let handle = ThreadHandle::new(lease.key(), lease.parker().clone(), Some(index));
            lease.enter_as_worker(|member| {
                let thread = WorkerThread::new(self, &handle, role, Some(member));
                thread.pin_index();
                thread.run(|| broadcast.run(member, Occasion::Interrupting));
            });
        });
    }
}
