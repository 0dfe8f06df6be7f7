//! Real workers, started from this unit-test binary.
#![cfg(not(miri))]
#![allow(unsafe_code)] // The declaring macro names link sections, which counts in this crate alone.

use std::time::{Duration, Instant};

use crate::process::channel::frame::{FrameHeader, MessageKind};
use crate::process::{
    wait, Declaration, Encoder, Event, Failure, Launcher, SpawnOptions, StartError, Wake,
    WorkerProcess,
};

const ECHO: &Declaration = __declare!("echo", |link, mut message| loop {
    let bytes: Vec<u8> = message.body.finish().unwrap();
    link.send(&Encoder::of(&bytes).unwrap(), &[]).unwrap();
    message = link.receive();
});

#[test]
fn large_requests_in_flight_to_several_workers_do_not_deadlock() {
    const COUNT: u8 = 8;
    let bytes = |number| vec![number; 500_000];
    let mut workers = [(); 3].map(|()| WorkerProcess::spawn(&SpawnOptions::default()).unwrap());
    for worker in &mut workers {
        let (mut request, first) = (WorkerProcess::request(ECHO), bytes(0));
        request.put(&first).unwrap();
        worker.call(&request, &[]).unwrap();
        (1..COUNT).for_each(|number| {
            worker
                .send(&Encoder::of(&bytes(number)).unwrap(), &[])
                .unwrap()
        });
    }
    let (deadline, mut next) = (Instant::now() + Duration::from_secs(60), [0; 3]);
    while next != [COUNT; 3] {
        match wait(&mut workers, Some(deadline), None) {
            Wake::Event(_, Event::Ready) => {}
            Wake::Event(index, Event::Message(message)) => {
                assert!(message.body.finish::<Vec<u8>>().unwrap() == bytes(next[index]));
                next[index] += 1;
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_message_that_comes_before_the_handshake_is_not_believed() {
    let header = FrameHeader {
        kind: MessageKind::Message,
        length: 0,
        descriptors: 0,
    };
    let escaped = header
        .to_bytes()
        .map(|byte| format!("\\{byte:03o}"))
        .concat();
    let script = format!("printf '{escaped}' >&3; sleep 60");
    let options = SpawnOptions {
        launcher: Some(Launcher::new("sh").args(["-c", &script])),
        ..SpawnOptions::default()
    };
    let wake = wait(&mut [WorkerProcess::spawn(&options).unwrap()], None, None);
    assert!(
        matches!(
            wake,
            Wake::Event(0, Event::Ended(Failure::Start(StartError::OtherBuild)))
        ),
        "{wake:?}"
    );
}
