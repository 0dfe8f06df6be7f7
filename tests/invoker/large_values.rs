//! No value is so large that it kills the caller or the worker.

use forkpool::invoke::{CallError, Invoker, MessageError};

use crate::functions::*;
use crate::support::{gvisor_lacks, in_child, isolated, on_a_stack_of};
use crate::{matched, AMPLE};

const SIZE: usize = 2 << 20;
type Image = Box<[[u8; 4096]; 1024]>;
/// Each item takes an allocation of its own.
#[allow(clippy::vec_box)]
type Boxes = Vec<Box<u8>>;
/// Each holds more in one piece than the caller's stack does.
type Large = (
    Image,
    Box<(u8, [u8; SIZE])>,
    Vec<[u8; SIZE]>,
    Vec<Option<[u8; SIZE]>>,
);

forkpool::timed_fn! {
    fn echo_large(value: Large) -> Result<Large, ()> { Ok(value) }

    fn echo_array(array: [u8; 1 << 20]) -> Result<[u8; 1 << 20], ()> { Ok(array) }

    fn count_boxes(boxes: Boxes) -> Result<usize, ()> { Ok(boxes.len()) }

    fn units(_: Vec<()>, count: usize) -> Result<Vec<()>, ()> { Ok(many_units(count)) }
}

#[allow(clippy::uninit_vec)]
fn many_units(count: usize) -> Vec<()> {
    let mut units = Vec::new();
    unsafe { units.set_len(count) };
    units
}

isolated! {
    fn large_arrays_on_the_heap_never_touch_the_callers_stack() {
        let value: Large = on_a_stack_of(64 << 20, || {
            let image = vec![[1; 4096]; 1024].try_into().unwrap();
            (image, Box::new((2, [3; SIZE])), vec![[4; SIZE]], vec![None, Some([5; SIZE])])
        });
        for inline in [false, true] {
            let mut invoker = Invoker::builder().inline(inline).build();
            assert!(on_a_stack_of(128 << 10, || invoker.call(echo_large, &value, AMPLE).unwrap().value) == value);
        }
    }

    fn an_array_by_value_needs_room_only_for_the_callers_own_copies() {
        static ARRAY: [u8; 1 << 20] = [7; 1 << 20];
        on_a_stack_of(4 << 20, || {
            let outcome = Invoker::new().call(echo_array, &ARRAY, AMPLE);
            assert!(matches!(&outcome, Ok(reply) if reply.value == ARRAY));
        });
    }

    fn a_value_of_endless_parts_is_refused_from_either_side() {
        let mut invoker = Invoker::builder().message_limit(1000).build();
        let worker = worker_of(&mut invoker);
        for input in [(many_units(usize::MAX), 0), (vec![], usize::MAX)] {
            matched!(invoker.call(units, &input, AMPLE).map(drop), Err(CallError::Message(MessageError::TooLarge { .. })));
        }
        assert_eq!(worker_of(&mut invoker), worker);
    }

    fn a_worker_outlives_a_value_that_it_has_no_memory_for() {
        if gvisor_lacks("limit on data") {
            return;
        }
        let mut invoker = Invoker::builder().memory_limit(8 << 20).build();
        let worker = worker_of(&mut invoker);
        for outcome in [
            invoker.call(echo, &vec![0; 32 << 20], AMPLE).map(drop),
            invoker.call(units, &(vec![], 32 << 20), AMPLE).map(drop),
            invoker.call(count_boxes, &vec![Box::new(1); 400_000], AMPLE).map(drop),
        ] {
            matched!(outcome, Err(CallError::Message(MessageError::OutOfMemory { .. })));
        }
        assert_eq!(worker_of(&mut invoker), worker);
    }

    fn a_worker_outlives_a_result_that_the_caller_has_no_memory_for() {
        if gvisor_lacks("limit on data") {
            return;
        }
        in_child(|| {
            let mut invoker = Invoker::new();
            let worker = worker_of(&mut invoker);
            let limit = libc::rlimit { rlim_cur: 64 << 20, rlim_max: 64 << 20 };
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) }, 0);
            matched!(invoker.call(produce, &(100 << 20), AMPLE).map(drop),
                Err(CallError::Message(MessageError::OutOfMemory { .. })));
            assert_eq!(worker_of(&mut invoker), worker);
        });
    }
}
