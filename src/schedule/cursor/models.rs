//! loom models of the orderings in a cursor.

use std::sync::Arc;

use super::{Cursor, Partition};
use crate::sync::model;

/// A thief may meet the refill at its first look, or when its exchange fails. Either way, it must not
/// pair the new start with the old end.
#[test]
fn a_thief_that_meets_a_refill_sees_its_end() {
    model(3, || {
        let partition = Partition::new(Partition::FIRST_BASE, 20, 2);
        let take_all = move |cursor: &Cursor| -> Vec<usize> {
            let run = cursor.claims(&partition, 1).claim(|left| left.len());
            run.into_iter().flatten().collect()
        };
        let ours = Arc::new(Cursor::default());
        let theirs = ours.clone();
        let thief = loom::thread::spawn(move || take_all(&theirs));
        let mut items = take_all(&ours);
        ours.refill(&partition, 4..7);
        items.extend(thief.join().unwrap());
        items.extend(take_all(&ours));
        items.sort_unstable();
        assert_eq!(items, Vec::from_iter((4..7).chain(10..20)));
    });
}
