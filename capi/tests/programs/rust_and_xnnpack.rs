//! Hands the global pool to the system's XNNPACK, which was linked with the system's pthreadpool.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

type Operator = *mut c_void;
type Pool = *mut pthreadpool::Pthreadpool;

#[link(name = "XNNPACK")]
extern "C" {
    fn xnn_initialize(allocator: *const c_void) -> i32;
    fn xnn_create_sigmoid_nc_f32(
        channels: usize,
        input_stride: usize,
        output_stride: usize,
        flags: u32,
        operator: &mut Operator,
    ) -> i32;
    fn xnn_setup_sigmoid_nc_f32(
        operator: Operator,
        batch: usize,
        input: *const f32,
        output: *mut f32,
        pool: Pool,
    ) -> i32;
    fn xnn_run_operator(operator: Operator, pool: Pool) -> i32;
}

fn main() {
    const COUNT: usize = 100_000;
    let (input, mut output) = (vec![0.0; COUNT + 16], vec![0.0; COUNT]);
    let (pool, mut operator) = (pthreadpool::global(), null_mut());
    // SAFETY: the buffers are large enough, and outlive the operator's use.
    let statuses = unsafe {
        [
            xnn_initialize(null()),
            xnn_create_sigmoid_nc_f32(COUNT, COUNT, COUNT, 0, &mut operator),
            xnn_setup_sigmoid_nc_f32(operator, 1, input.as_ptr(), output.as_mut_ptr(), pool),
            xnn_run_operator(operator, pool),
        ]
    };
    assert_eq!(statuses, [0; 4]);
    let threads = std::fs::read_dir("/proc/self/task").unwrap().count();
    println!("{} on {threads} threads", output.iter().sum::<f32>());
}
