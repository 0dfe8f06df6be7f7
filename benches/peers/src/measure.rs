//! Takes one sample of one row on one pool, in a process that does nothing else.

use crate::jobs::Job;
use crate::pools::Pool;
use crate::suites::{self, CallPattern, Row};
use crate::sys::Child;
use harness::clock::{self, Window, WARM_UP};
use harness::samples::{self, Fault, Outcome, Sample};
use harness::{sys, Request};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

/// A forked child that has not finished its first call by now hangs.
const FIRST_CALL_LIMIT: Duration = Duration::from_millis(500);

pub struct Sampler<'a>(pub &'a Request);

impl Sampler<'_> {
    pub fn measure(&self) -> Outcome {
        let row = suites::all_rows().find(|row| row.name == self.0.row);
        let row = &row.ok_or_else(|| Fault::Fails("no such row".into()))?;
        let span = self.0.span;
        let steady = |call: &mut dyn FnMut()| clock::back_to_back(WARM_UP, span, call);
        match row.pattern {
            CallPattern::BackToBack => self.with_job(row, |pool, job| checked(pool, job, steady)),
            CallPattern::AfterWork(gap) => self.with_pauses(row, span, move || {
                let start = Instant::now();
                while start.elapsed() < gap {}
            }),
            CallPattern::AfterSleep(gap) => {
                self.with_pauses(row, span * 3, move || thread::sleep(gap))
            }
            CallPattern::Processes(count) => self.in_processes(row, count),
            CallPattern::Callers(count) => self.with_callers(row, count),
            CallPattern::ChildFirst => self.with_job(row, |pool, job| {
                clock::warm_up(WARM_UP, || job.call(pool));
                let (start, mut samples) = (Instant::now(), Vec::new());
                while samples.len() < 5 || start.elapsed() < span {
                    samples.push(in_child(pool, job, |call| Sample {
                        nanos: clock::once(call),
                        cpu: 0.0,
                    })?);
                    job.call(pool);
                }
                Ok(Sample::median(&samples))
            }),
            CallPattern::ChildSteady => self.with_job(row, |pool, job| {
                clock::warm_up(WARM_UP, || job.call(pool));
                in_child(pool, job, |call| {
                    call();
                    sys::watchdog(self.0.limit());
                    steady(call)
                })
            }),
        }
    }

    /// When threads outnumber cores, a sample must span many of the kernel's time slices.
    fn window(&self) -> Window {
        Window::after(WARM_UP * 3 / 2, self.0.span * 2)
    }

    fn start(&self, row: &Row) -> Result<Pool, Fault> {
        let threads = self.0.threads * row.threads_per_core;
        Pool::start(&self.0.pool, &self.0.schedule, threads).map_err(Fault::Missing)
    }

    fn with_job(
        &self,
        row: &Row,
        body: impl FnOnce(&mut Pool, &mut dyn Job) -> Outcome + Send,
    ) -> Outcome {
        let mut job = (row.job)();
        self.start(row)?.enter(|pool| body(pool, &mut *job))
    }

    fn with_pauses(&self, row: &Row, span: Duration, pause: impl Fn() + Send) -> Outcome {
        self.with_job(row, |pool, job| {
            checked(pool, job, |call| {
                clock::warm_up(WARM_UP, &mut *call);
                clock::with_pauses(span, 11, pause, call)
            })
        })
    }

    fn in_processes(&self, row: &Row, count: usize) -> Outcome {
        let window = self.window();
        let body = || {
            self.with_job(row, |pool, job| {
                checked(pool, job, |call| window.count_calls(call))
            })
        };
        let children: Vec<_> = (0..count).map(|_| fork(self.0.limit(), body)).collect();
        combined(children.into_iter().map(|child| wait(child?)).collect())
    }

    /// The callers are outside the pool, so each call enters it anew: a caller that stayed inside
    /// would keep the others out.
    fn with_callers(&self, row: &Row, count: usize) -> Outcome {
        let pool = self.start(row)?;
        let handles: Vec<_> = (0..count).map(|_| pool.share()).collect();
        let (pool, window) = (&Mutex::new(pool), self.window());
        let caller = |mut handle: Option<Pool>| {
            let mut job = (row.job)();
            let mut enter = |body: &mut (dyn FnMut(&mut Pool) + Send)| match &mut handle {
                Some(pool) => pool.enter(body),
                None => pool.lock().expect("no caller panics").enter(body),
            };
            let sample = window.count_calls(|| enter(&mut |pool| job.call(pool)));
            let mut right = false;
            enter(&mut |pool| right = job.check(pool));
            unless_wrong(right, sample)
        };
        combined(thread::scope(|scope| {
            let spawn = |handle| scope.spawn(move || caller(handle));
            let callers: Vec<_> = handles.into_iter().map(spawn).collect();
            callers
                .into_iter()
                .map(|caller| caller.join().expect("no caller panics"))
                .collect()
        }))
    }
}

/// Has `time` call the job, and then checks the job's result.
fn checked(
    pool: &mut Pool,
    job: &mut dyn Job,
    time: impl FnOnce(&mut dyn FnMut()) -> Sample,
) -> Outcome {
    let mut sample = time(&mut || job.call(pool));
    sample.nanos /= job.divisor() as f64;
    unless_wrong(job.check(pool), sample)
}

fn unless_wrong(right: bool, sample: Sample) -> Outcome {
    right
        .then_some(sample)
        .ok_or_else(|| Fault::Fails("wrong result".into()))
}

fn combined(outcomes: Vec<Outcome>) -> Outcome {
    Ok(clock::combined(
        &outcomes.into_iter().collect::<Result<Vec<_>, _>>()?,
    ))
}

fn in_child(
    pool: &mut Pool,
    job: &mut dyn Job,
    time: impl FnOnce(&mut dyn FnMut()) -> Sample,
) -> Outcome {
    wait(fork(FIRST_CALL_LIMIT, || checked(pool, job, time))?)
}

fn fork(limit: Duration, body: impl FnOnce() -> Outcome) -> Result<Child, Fault> {
    Ok(Child::fork(limit, || samples::encode(&body()))?)
}

fn wait(child: Child) -> Outcome {
    let (status, answer) = child.wait()?;
    samples::outcome_of(status, &answer)
}
