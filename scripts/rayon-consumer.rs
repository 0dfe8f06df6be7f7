//! A program that knows only rayon, and forks. `scripts/rayon-core` builds it outside the checkout.

use rayon::prelude::*;

const _: () = rayon::ThreadPool::FORK_SAFE;

fn main() {
    let sum = || (0..1000).into_par_iter().sum::<u32>();
    let expected = sum();
    let mut status = -1;
    // SAFETY: the child only computes and exits, and `status` is valid for the write.
    unsafe {
        libc::alarm(120);
        match libc::fork() {
            0 => {
                libc::alarm(60);
                let everyone = rayon::broadcast(|_| sum());
                libc::_exit((everyone != vec![expected; rayon::current_num_threads()]).into())
            }
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0, "the child failed");
    println!("the child used every thread");
}
