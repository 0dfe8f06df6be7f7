//! loom models of the orderings in a `ForkLocal`.

use std::rc::Rc;

use loom::cell::Cell;

use super::{ForkLocal, Generation};
use crate::sync::model;

/// The second thread may find the value at either load, or by losing the exchange. Unless that
/// acquires the value, loom reports the read as a race with the write that built it.
#[test]
fn a_thread_that_finds_another_threads_value_sees_it_whole() {
    let _one_generation = Generation::forbid_pretended_forks();
    model(3, || {
        let cell = Rc::new(ForkLocal::new());
        let read = |id: usize| {
            let cell = cell.clone();
            let build = move || {
                let value = Cell::new(0);
                value.set(id);
                value
            };
            move || cell.get_or_init(build).get()
        };
        let other = loom::thread::spawn(read(1));
        assert_eq!(read(2)(), other.join().unwrap());
    });
}
