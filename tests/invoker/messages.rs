//! What travels, how much of it, and what happens when the channel is damaged.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker, MessageError};

use crate::functions::*;
use crate::support::{gvisor_lacks, isolated, Random};
use crate::{matched, AMPLE};

type Everything = (
    (
        u8,
        u16,
        u32,
        u64,
        u128,
        usize,
        i8,
        i16,
        i32,
        i64,
        i128,
        isize,
    ),
    (f32, f64, bool, char, (), String, Duration),
    (PathBuf, OsString, [i16; 3], [u8; 0], Box<u8>, (u8,)),
    Vec<Option<Option<Result<String, ()>>>>,
);
type Bulky = (Vec<u8>, Vec<f32>, String, Vec<Vec<u8>>, u8);

forkpool::timed_fn! {
    fn everything(value: Everything) -> Result<Everything, ()> { Ok(value) }

    fn bulky(value: Bulky) -> Result<Bulky, ()> { Ok(value) }

    fn scribble(bytes: Vec<u8>) -> Result<(), ()> {
        unsafe { libc::write(3, bytes.as_ptr().cast(), bytes.len()) };
        Ok(())
    }

    /// Is killed once the first part of its reply is in the socket.
    fn die_while_replying() -> Result<Vec<u8>, ()> {
        std::thread::spawn(|| loop {
            let mut unread = 0;
            unsafe { libc::ioctl(3, libc::TIOCOUTQ, &mut unread) };
            if unread > 100_000 {
                die_of(libc::SIGKILL);
            }
        });
        Ok(vec![1; 512 << 20])
    }
}

isolated! {
    fn every_kind_of_value_survives_the_round_trip() {
        let value: Everything = (
            (1, 2, 3, u64::MAX, u128::MAX, 6, -1, -2, -3, i64::MIN, i128::MIN, -6),
            (f32::MIN_POSITIVE, f64::NEG_INFINITY, true, '🦀', (), "é\0\r\n".into(), Duration::MAX),
            ("a b/c".into(), OsString::from_vec(vec![0xff]), [1, -2, 3], [], Box::new(4), (5,)),
            vec![None, Some(None), Some(Some(Err(()))), Some(Some(Ok(String::new())))],
        );
        let reply = Invoker::new().call(everything, &value, AMPLE).unwrap();
        assert_eq!(reply.value, value);
    }

    fn values_of_any_size_and_in_any_position_arrive_whole() {
        let (mut invoker, mut random) = (Invoker::new(), Random::new(1));
        let mut size = move || [0, 1, 4095, 4096, 16_384, 300_000, 1 << 20][random.below(7)] + random.below(3);
        let pattern: Vec<u8> = (0..251).collect::<Vec<u8>>().repeat(5000);
        for _ in 0..40 {
            let floats = (0..size() / 16).map(|index| index as f32).collect();
            let pieces = (0..3).map(|start| pattern[start..start + size()].to_vec()).collect();
            let value = (pattern[..size()].to_vec(), floats, "x".repeat(size()), pieces, 9);
            assert!(invoker.call(bulky, &value, AMPLE).unwrap().value == value);
        }
    }

    fn a_value_of_more_pieces_than_one_send_takes_arrives_whole() {
        let pieces = (0..1500).map(|index| vec![index as u8; 4096]).collect();
        let value = (vec![], vec![], String::new(), pieces, 9);
        assert!(Invoker::new().call(bulky, &value, AMPLE).unwrap().value == value);
    }

    fn the_size_limit_is_exact_in_both_directions_and_costs_no_worker() {
        let mut invoker = Invoker::builder().message_limit(1000).build();
        let worker = worker_of(&mut invoker);
        // A length takes 8 bytes, and the choice between `Ok` and `Err` one more.
        assert!(invoker.call(echo, &vec![0; 991], AMPLE).is_ok());
        for size in [992, 993] {
            matched!(invoker.call(echo, &vec![0; size], AMPLE),
                Err(CallError::Message(MessageError::TooLarge { size: 1001, limit: 1000, .. })));
        }
        crate::leaks::LARGEST.store(0, Relaxed);
        let error = invoker.call(produce, &(64 << 20), AMPLE).unwrap_err();
        assert_eq!(error.to_string(), "a message of 67108873 bytes is over the limit of 1000");
        assert!(crate::leaks::LARGEST.load(Relaxed) < 1 << 20);
        assert_eq!(worker_of(&mut invoker), worker);
    }

    fn an_argument_that_the_worker_has_no_memory_for_is_named_as_the_cause() {
        if gvisor_lacks("limit on data") {
            return;
        }
        let mut invoker = Invoker::builder().memory_limit(16 << 20).forward_output(false).build();
        let error = invoker.call(echo, &vec![0; 32 << 20], AMPLE).unwrap_err();
        assert!(error.to_string().contains("no memory for a message of 33554448 bytes"), "{error}");
    }

    fn stray_bytes_on_the_channel_are_a_broken_message_and_the_worker_is_replaced() {
        let mut invoker = Invoker::new();
        for bytes in [vec![0], vec![0; 16], vec![0xff; 100], b"a log line gone astray\n".to_vec()] {
            let worker = worker_of(&mut invoker);
            matched!(invoker.call(scribble, &bytes, AMPLE), Err(CallError::Message(MessageError::Malformed { .. })));
            assert_ne!(worker_of(&mut invoker), worker);
        }
    }

    fn a_worker_killed_halfway_through_a_reply_gives_the_signal() {
        let outcome = Invoker::new().call(die_while_replying, &(), None).map(|reply| reply.value.len());
        matched!(outcome, Err(CallError::Signaled { signal: libc::SIGKILL, .. }));
    }

    fn a_worker_killed_halfway_through_a_request_raises_no_sigpipe() {
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let mut invoker = Invoker::new();
        let worker = worker_of(&mut invoker);
        crate::processes::send(worker, libc::SIGSTOP);
        let killer = std::thread::spawn(move || {
            let has_unread_bytes = |(fd, _)| {
                let mut unread = 0;
                unsafe { libc::ioctl(fd, libc::TIOCOUTQ, &mut unread) == 0 && unread > 100_000 }
            };
            crate::support::wait_until("the request is under way", || {
                crate::processes::descriptors(std::process::id()).into_iter().any(has_unread_bytes)
            });
            crate::processes::send(worker, libc::SIGKILL);
        });
        let outcome = invoker.call(echo, &vec![1; 8 << 20], None).map(drop);
        matched!(outcome, Err(CallError::Signaled { signal: libc::SIGKILL, .. }));
        killer.join().unwrap();
    }
}
