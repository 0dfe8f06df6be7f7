//! The machine on programs whose counts are known.

use super::*;

/// Runs `body` on `threads` threads besides the first, all starting at one time.
fn counts_of(threads: usize, body: fn(&Simulation, usize)) -> (Counts, u64) {
    let main = move || {
        let machine = Simulation::current();
        let finish = std::rc::Rc::new(std::cell::Cell::new(0));
        for thread in 1..=threads {
            let finish = finish.clone();
            let timed = move || {
                body(machine, thread);
                finish.set(finish.get().max(machine.now()));
            };
            machine.start(0, Box::new(timed));
        }
        (1..=threads).for_each(|thread| machine.join(thread));
        (machine.counts(), finish.get())
    };
    Simulation::run(threads + 1, main).unwrap()
}

#[test]
fn only_distinct_lines_that_others_use_too_are_counted() {
    let (counts, _) = counts_of(3, |machine, thread| {
        machine.access(0, Access::Read);
        machine.access(63, Access::Read);
        machine.access(64, Access::Write);
        machine.access(1024 * thread, Access::Write);
    });
    let LineCount { touched, written } = counts.threads[2].lines;
    assert_eq!((touched, written, counts.most_writers), (2, 1, 3));
}

#[test]
fn writers_of_one_line_take_turns_and_writers_of_their_own_do_not() {
    let (_, one_line) = counts_of(100, |machine, _| machine.access(0, Access::Write));
    let (_, own) = counts_of(100, |machine, n| machine.access(64 * n, Access::Write));
    assert_eq!(one_line, 99 * crate::times::WRITE_OCCUPANCY + MISS);
    assert_eq!(own, MISS);
}

#[test]
fn a_chain_of_wake_ups_is_as_deep_as_it_is_long() {
    let (counts, finish) = counts_of(4, |machine, thread| {
        match thread {
            1 => machine.idle(1),
            _ => machine.wait(thread, None),
        }
        machine.wake(thread + 1);
    });
    let depths = counts.threads.iter().map(|thread| thread.wake_depth);
    assert_eq!(Vec::from_iter(depths), [0, 0, 1, 2, 3]);
    assert_eq!(finish, 1 + 3 * WAKE_LATENCY);
}

#[test]
fn a_lost_wake_up_is_an_error() {
    assert!(Simulation::run(1, || Simulation::current().wait(0, None)).is_err());
}
