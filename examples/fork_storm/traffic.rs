//! The parent's threads that use the crate. Each pauses between operations, so that most of the
//! processor time goes to forks.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

use forkpool::Pool;

use crate::activity::Activity;
use crate::checks::{self, Planned};
use crate::form::Form;
use crate::random::Random;
use crate::watchdog::Watchdog;

/// The thread count of every owned pool.
pub const OWNED_WIDTH: usize = 2;

/// Built before the first fork.
pub static OWNED: LazyLock<Pool> = LazyLock::new(new_pool);
/// A pool that is in its first use.
static NEWEST: Mutex<Option<Arc<Pool>>> = Mutex::new(None);
/// The global pool's count before and after the resize that is under way, if any.
static GLOBAL_WIDTHS: [AtomicUsize; 2] = [const { AtomicUsize::new(2) }; 2];

/// Set in a child, where none of the parent's tasks may run.
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Makes any of the parent's tasks that runs in this process end it.
pub fn disown() {
    IS_CHILD.store(true, SeqCst);
}

pub fn new_pool() -> Pool {
    let builder = Pool::builder().threads(OWNED_WIDTH).thread_name("owned");
    builder.stack_size(256 << 10).build().unwrap()
}

/// In a child, the pool whose first use its fork interrupted.
pub fn newest_pool() -> Option<Arc<Pool>> {
    NEWEST.try_lock().ok()?.clone()
}

/// In a child, the counts that its global pool may have.
pub fn global_widths() -> [usize; 2] {
    GLOBAL_WIDTHS.each_ref().map(|width| width.load(SeqCst))
}

pub fn start(watchdog: &mut Watchdog) {
    forkpool::set_thread_count(global_widths()[0]).unwrap();
    LazyLock::force(&OWNED);

    for _ in 0..3 {
        watchdog.repeat("loops and tasks", run_work);
    }
    watchdog.repeat("resizes", resize);
    watchdog.repeat("shutdowns", |random| {
        random.nap(12_000);
        let (_, pool) = either_pool(random);
        Activity::Shutdown.during(|| pool.shutdown());
    });
    watchdog.repeat("panics", |random| {
        random.nap(12_000);
        let ((_, pool), culprit) = (either_pool(random), random.pick(0..=63));
        let (form, raise) = (Form::any(random), || std::panic::panic_any(Planned));
        Activity::Panic.during(|| checks::panic_reaches_caller(pool, form, culprit, raise));
    });
    watchdog.repeat("new pools", create_and_drop);

    let mut invoker = checks::patient_invoker();
    watchdog.repeat("invoker", move |random| {
        random.nap(8_000);
        let number = random.pick(0..=1000) as u64;
        if random.one_in(16) {
            Activity::Restart.during(|| {
                invoker.kill();
                checks::own_worker_answers(&mut invoker, number);
            });
        } else {
            Activity::Call.during(|| checks::own_worker_answers(&mut invoker, number));
        }
    });
}

fn either_pool(random: &mut Random) -> (Activity, &'static Pool) {
    match random.one_in(2) {
        true => (Activity::GlobalLoop, forkpool::global()),
        false => (Activity::OwnedLoop, &OWNED),
    }
}

/// In some calls a task sleeps, so that forks also find callers asleep and calls that overlap.
fn run_work(random: &mut Random) {
    random.nap(6_000);
    let ((activity, pool), range) = (either_pool(random), random.pick(2..=2000));
    let (sleeper, nap) = (random.pick(0..=2 * range), random.time(1_000));
    let extra = |index| {
        if IS_CHILD.load(SeqCst) {
            std::process::abort();
        }
        if index == sleeper {
            std::thread::sleep(nap);
        }
    };
    let form = Form::any(random);
    let activity = form.activity().unwrap_or(activity);
    activity.during(|| checks::each_index_runs_once(pool, form, range, extra));
}

fn resize(random: &mut Random) {
    random.nap(12_000);
    let width = [2, 2, 2, 3, 3, 4][random.pick(0..=5)];
    GLOBAL_WIDTHS[1].store(width, SeqCst);
    Activity::Resize.during(|| forkpool::set_thread_count(width).unwrap());
    GLOBAL_WIDTHS[0].store(width, SeqCst);
}

fn create_and_drop(random: &mut Random) {
    random.nap(12_000);
    let pool = Activity::FirstUse.during(|| {
        let pool = Arc::new(new_pool());
        *NEWEST.lock().unwrap() = Some(pool.clone());
        checks::each_index_runs_once(&pool, Form::any(random), 100, |_| ());
        *NEWEST.lock().unwrap() = None;
        pool
    });
    Activity::Drop.during(|| drop(pool));
}
