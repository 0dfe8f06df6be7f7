//! `block_on` and `blocking_send` in the items of a loop that async code calls.

use rayon::prelude::*;

fn main() {
    corpus::run(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let (sender, mut receiver) = tokio::sync::mpsc::channel(200);
        runtime.block_on(async {
            let handle = tokio::runtime::Handle::current();
            (0..200u64).into_par_iter().for_each(|item| {
                let square = handle.block_on(async { item * item });
                sender.blocking_send(square).unwrap();
            });
            let mut squares = Vec::new();
            receiver.recv_many(&mut squares, 200).await;
            squares.sort();
            squares
        })
    });
}
