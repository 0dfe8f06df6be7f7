//! A thread takes its work in rayon's order.

use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};
use std::sync::{mpsc, Arc, Barrier, Mutex};

use rayon::Yield::Executed;

use crate::pool;
use crate::support::{isolated, wait_until};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl Log {
    fn entry(&self, name: char) -> impl Fn() + Send + Sync + 'static {
        let log = self.clone();
        move || log.0.lock().unwrap().push(name)
    }

    fn when_it_has(&self, entries: usize) -> String {
        wait_until("the jobs ran", || self.0.lock().unwrap().len() == entries);
        self.0.lock().unwrap().clone()
    }
}

isolated! {
    fn a_recursive_scope_holds_few_tasks_at_a_time() {
        static WAITING: AtomicIsize = AtomicIsize::new(0);
        fn visit<'scope>(scope: &rayon::Scope<'scope>, depth: isize) {
            if depth > 0 {
                assert!(WAITING.fetch_add(4, SeqCst) < 4 * 4 * 8 * 2);
                (0..4).for_each(|_| scope.spawn(move |scope| visit(scope, depth - 1)));
            }
            WAITING.fetch_sub(1, SeqCst);
        }
        let pool = pool(4);
        pool.scope(|scope| visit(scope, 8));
        pool.in_place_scope(|scope| visit(scope, 8));
    }

    fn a_yield_reaches_whatever_the_thread_has_queued_newest_first() {
        let log = Log::default();
        let [a, b, c, d, e] = ['a', 'b', 'c', 'd', 'e'].map(|name| log.entry(name));
        pool(1).scope(|outer| {
            outer.spawn(move |_| a());
            rayon::spawn(b);
            let first = || {
                rayon::scope(|inner| {
                    inner.spawn(move |_| d());
                    outer.spawn(move |_| e());
                    (0..5).for_each(|_| assert_eq!(rayon::yield_local(), Some(Executed)));
                });
            };
            rayon::join(first, c);
        });
        assert_eq!(log.when_it_has(5), "edcba");
    }

    fn work_that_has_begun_comes_before_new_jobs() {
        let (pool, log, release) = (pool(2), Log::default(), Arc::new(Barrier::new(2)));
        let ((sender, has_started), theirs) = (mpsc::channel(), release.clone());
        pool.spawn(move || (sender.send(()).unwrap(), _ = theirs.wait()).0);
        has_started.recv().unwrap();
        let first = || {
            std::thread::scope(|scope| _ = scope.spawn(|| pool.spawn(log.entry('n'))));
            release.wait();
            log.when_it_has(2)
        };
        assert_eq!(pool.join(first, log.entry('b')).0, "bn");
    }

    fn a_threads_own_work_comes_before_a_broadcast_when_it_is_idle_or_has_called_broadcast() {
        let (pool, log) = (pool(1), Log::default());
        let broadcast = log.entry('b');
        pool.install(|| {
            rayon::spawn_broadcast(move |_| broadcast());
            rayon::spawn(log.entry('j'));
        });
        assert_eq!(log.when_it_has(2), "jb");
        pool.install(|| {
            rayon::spawn(log.entry('j'));
            rayon::broadcast(|_| log.entry('b')());
        });
        assert_eq!(log.when_it_has(4), "jbjb");
    }

    fn any_other_wait_runs_a_broadcast_and_not_the_threads_own_jobs() {
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        let pool = crate::builder(1).start_handler(|_| ()).build().unwrap();
        pool.install(|| {
            rayon::spawn(|| HAS_RUN.store(true, SeqCst));
            rayon::scope(|scope| scope.spawn_broadcast(|_, _| ()));
            assert!(!HAS_RUN.load(SeqCst));
        });
    }
}
