//! Within one process, a `ForkLocal` is a cell that is set once and never blocks.

use std::sync::{Arc, Barrier};

use forkpool::ForkLocal;

use crate::cases::{assert_panics, fail};
use crate::support::isolated;

#[test]
fn the_value_is_built_once_and_kept_until_it_is_taken() {
    let mut cell = ForkLocal::new();
    assert_eq!(cell.get(), None);
    assert_eq!(cell.get_mut(), None);
    assert_panics("on purpose", || cell.get_or_init(|| fail()));
    assert_eq!([1, 2].map(|value| *cell.get_or_init(|| value)), [1, 1]);
    *cell.get_mut().unwrap() += 10;
    assert_eq!([cell.take(), cell.take()], [Some(11), None]);
    assert_eq!(*cell.get_mut_or_init(|| 3), 3);
}

#[test]
fn a_value_built_from_inside_init_wins() {
    let cell = ForkLocal::new();
    assert_eq!(*cell.get_or_init(|| cell.get_or_init(|| 1) + 1), 1);
}

isolated! {
    fn racing_threads_agree_on_one_value_and_drop_the_rest() {
        let (cell, token, barrier) = (ForkLocal::new(), Arc::new(()), Barrier::new(4));
        std::thread::scope(|scope| {
            let race = |racer| {
                let value = cell.get_or_init(|| {
                    barrier.wait();
                    (racer, token.clone())
                });
                value.0
            };
            let racers = [0, 1, 2, 3].map(|racer| scope.spawn(move || race(racer)));
            assert_eq!(
                racers.map(|racer| racer.join().unwrap()),
                [cell.get().unwrap().0; 4]
            );
        });
        assert_eq!(Arc::strong_count(&token), 2);
        drop(cell);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}
