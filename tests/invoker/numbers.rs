//! Each worker's number, and the variables that follow from it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use forkpool::invoke::{worker_number, Invoker};

use crate::functions::die_of;
use crate::processes::Note;
use crate::support::{isolated, wait_until};
use crate::AMPLE;

forkpool::timed_fn! {
    /// Waits until as many calls run as there are notes. The worker with the number `doomed` dies.
    fn identify(notes: Vec<PathBuf>, doomed: Option<usize>) -> Result<(usize, u32), ()> {
        let number = std::thread::spawn(worker_number).join().unwrap().unwrap();
        assert_eq!(std::env::var("DEVICE").unwrap(), format!("gpu{number}"));
        assert_eq!(std::env::var("OMP_NUM_THREADS").unwrap(), (7 + number).to_string());
        Note::write(&notes[number], &[]);
        wait_until("all have come", || notes.iter().all(|note| note.exists()));
        if doomed == Some(number) {
            die_of(libc::SIGKILL);
        }
        Ok((number, std::process::id()))
    }
}

fn numbered() -> Invoker {
    (Invoker::builder().env_per_worker("DEVICE", |number| format!("gpu{number}")))
        .env_per_worker("OMP_NUM_THREADS", |number| (7 + number).to_string())
        .env("DEVICE", "none")
        .build()
}

/// The number and pid of each of `count` workers that run at once, and survive.
fn meet(invoker: &mut Invoker, count: usize, doomed: Option<usize>) -> Vec<(usize, u32)> {
    let notes: Vec<_> = (0..count).map(|_| Note::new()).collect();
    let input = (notes.iter().map(|note| note.0.clone()).collect(), doomed);
    let outcomes = invoker.call_many(identify, vec![input; count], count, AMPLE);
    Vec::from_iter(BTreeSet::from_iter(
        outcomes.flatten().map(|reply| reply.value),
    ))
}

isolated! {
    fn a_replacement_takes_over_its_number() {
        let mut invoker = numbered();
        let survivors = meet(&mut invoker, 3, Some(1));
        let all = meet(&mut invoker, 3, None);
        assert!(all.iter().map(|worker| worker.0).eq(0..3));
        assert_eq!(survivors, [all[0], all[2]]);
        assert_eq!(worker_number(), None);
    }

    fn the_numbers_stay_below_the_count_after_a_wider_call() {
        let mut invoker = numbered();
        let wide = meet(&mut invoker, 4, None);
        assert_eq!(meet(&mut invoker, 2, Some(0)), [wide[1]]);
        assert_eq!(invoker.worker_pid(), Some(wide[1].1));
        let narrow = meet(&mut invoker, 2, None);
        assert_eq!((narrow[0].0, narrow[1]), (0, wide[1]));
    }
}
