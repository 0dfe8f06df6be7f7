//! The invoker beside the last release, a bare socket or spawn, `procspawn`, and Python's
//! `ProcessPoolExecutor`.
//!
//! Usage: `benches/processes/run invoker [ROW...]`

mod peers;

use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use forkpool::invoke::{CallError, Invoker};
use forkpool_process_benches::{is_twin, run, table, Contender, Row};
use peers::{this_program, BareSocket, Python};
use serde_bytes::ByteBuf;

const ROWS: [Row; 8] = [
    Row::Timed("warm", warm),
    Row::Timed("paced", paced),
    Row::Timed("cold", || cold(0)),
    Row::Timed("cold-4g", || cold(4 << 30)),
    Row::Timed("reply", reply),
    Row::Timed("request", request),
    Row::Timed("timeout", timeout),
    Row::Timed("orphan", orphan),
];
const AMPLE: Duration = Duration::from_secs(60);
const EXIT_ROLE: &str = "--exit";
const PARENT_ROLE: &str = "--call-for-ever";

forkpool::timed_fn! {
    fn nothing() -> Result<(), ()> {
        Ok(())
    }

    fn produce(size: usize) -> Result<Vec<u8>, ()> {
        Ok(vec![1; size])
    }

    fn measure(bytes: Vec<u8>) -> Result<usize, ()> {
        Ok(bytes.len())
    }

    fn hold(size: usize) -> Result<(), ()> {
        hold_memory(size);
        Ok(())
    }

    fn spin(announce: bool) -> Result<(), ()> {
        if announce {
            println!("spinning");
        }
        spin_for_ever(())
    }
}

fn hold_memory(size: usize) {
    std::mem::forget(black_box(vec![1_u8; size]));
}

fn spin_for_ever<T>((): ()) -> T {
    loop {
        std::hint::spin_loop();
    }
}

/// A name, and what times one sample.
type Timer<'a> = (&'a str, &'a mut dyn FnMut() -> Duration);

fn compare(title: &str, rounds: usize, timers: &mut [Timer<'_>]) {
    let contenders = timers.iter_mut().map(|(name, time)| -> Contender<'_> {
        (name.to_string(), Box::new(|| time().as_secs_f64()))
    });
    let show = |seconds| format!("{:.2?}", Duration::from_secs_f64(seconds));
    table(title, rounds, show, contenders.collect());
}

/// The mean time of `action`, with the dropping of what it returns.
fn mean<T>(count: u32, mut action: impl FnMut() -> T) -> Duration {
    let started = Instant::now();
    (0..count).for_each(|_| drop(black_box(action())));
    started.elapsed() / count
}

fn warm() {
    let (mut invoker, mut socket) = (Invoker::new(), BareSocket::start());
    let (pool, mut python) = (procspawn::Pool::new(1).unwrap(), Python::start());
    compare(
        "Warm empty calls, back to back",
        15,
        &mut [
            ("forkpool", &mut || {
                mean(2000, || invoker.call(nothing, &(), AMPLE).unwrap())
            }),
            ("bare socket", &mut || mean(2000, || socket.fetch(1))),
            ("procspawn pool", &mut || {
                mean(500, || pool.spawn((), |()| ()).join().unwrap())
            }),
            ("ProcessPoolExecutor", &mut || python.time("warm", 300, 0)),
        ],
    );
    pool.shutdown();
}

/// Calls too far apart for the spin to help.
fn paced() {
    fn after_a_pause<T>(action: impl FnMut() -> T) -> Duration {
        std::thread::sleep(Duration::from_millis(1));
        mean(1, action)
    }
    let (mut invoker, mut socket) = (Invoker::new(), BareSocket::start());
    let pool = procspawn::Pool::new(1).unwrap();
    compare(
        "Warm empty calls, each after a pause of 1 ms",
        501,
        &mut [
            ("forkpool", &mut || {
                after_a_pause(|| invoker.call(nothing, &(), AMPLE).unwrap())
            }),
            ("bare socket", &mut || after_a_pause(|| socket.fetch(1))),
            ("procspawn pool", &mut || {
                after_a_pause(|| pool.spawn((), |()| ()).join().unwrap())
            }),
        ],
    );
    pool.shutdown();
}

fn cold(resident: usize) {
    let mut python = Python::start();
    if !is_twin() {
        python.time("ballast", 1, resident);
    }
    let ballast = black_box(vec![1_u8; resident]);
    let title = format!(
        "Start, one empty call and the end, with {} GiB resident",
        resident >> 30
    );
    compare(
        &title,
        21,
        &mut [
            ("forkpool", &mut || {
                mean(30, || Invoker::new().call(nothing, &(), AMPLE).unwrap())
            }),
            ("bare spawn", &mut || {
                mean(30, || this_program(EXIT_ROLE).status().unwrap())
            }),
            ("procspawn", &mut || {
                mean(30, || procspawn::spawn((), |()| ()).join().unwrap())
            }),
            ("ProcessPoolExecutor", &mut || python.time("cold", 2, 0)),
        ],
    );
    drop(ballast);
}

fn reply() {
    const SIZE: usize = 64 << 20;
    let (mut invoker, mut socket) = (Invoker::new(), BareSocket::start());
    let (pool, mut python) = (procspawn::Pool::new(1).unwrap(), Python::start());
    let check = |bytes: &[u8]| assert_eq!((bytes.len(), bytes[SIZE - 1]), (SIZE, 1));
    let fill = |size| ByteBuf::from(vec![1; size]);
    compare(
        "A 64 MiB reply, which the worker fills",
        11,
        &mut [
            ("forkpool", &mut || {
                mean(1, || {
                    check(&invoker.call(produce, &SIZE, AMPLE).unwrap().value)
                })
            }),
            ("bare socket", &mut || {
                mean(1, || check(&socket.fetch(SIZE)))
            }),
            ("procspawn pool", &mut || {
                mean(1, || check(&pool.spawn(SIZE, fill).join().unwrap()))
            }),
            ("ProcessPoolExecutor", &mut || python.time("reply", 1, SIZE)),
        ],
    );
    pool.shutdown();
}

fn request() {
    let bytes = vec![1; 64 << 20];
    let (mut invoker, mut socket) = (Invoker::new(), BareSocket::start());
    let mut ours = || {
        assert_eq!(
            invoker.call(measure, &bytes, AMPLE).unwrap().value,
            bytes.len()
        )
    };
    compare(
        "A 64 MiB argument",
        11,
        &mut [
            ("forkpool", &mut || mean(1, &mut ours)),
            ("bare socket", &mut || mean(1, || socket.deliver(&bytes))),
        ],
    );
}

fn timeout() {
    const TIMEOUT: Duration = Duration::from_millis(20);
    let ours = |resident: usize, wait: bool| {
        let mut invoker = Invoker::builder().wait_for_reaping(wait).build();
        invoker.call(hold, &resident, AMPLE).unwrap();
        let call = || {
            assert!(matches!(
                invoker.call(spin, &false, TIMEOUT),
                Err(CallError::Timeout)
            ))
        };
        mean(1, call) - TIMEOUT
    };
    let theirs = |resident: usize| {
        let pool = procspawn::Pool::new(1).unwrap();
        pool.spawn(resident, hold_memory).join().unwrap();
        let late = mean(1, || {
            let mut handle = pool.spawn((), spin_for_ever::<()>);
            assert!(handle.join_timeout(TIMEOUT).unwrap_err().is_timeout());
            handle.kill().unwrap();
        });
        pool.kill();
        late.saturating_sub(TIMEOUT)
    };
    compare(
        "From a deadline to the return, with a small worker killed",
        51,
        &mut [
            ("forkpool", &mut || ours(0, false)),
            ("forkpool, waiting for the reaping", &mut || ours(0, true)),
            ("procspawn pool", &mut || theirs(0)),
        ],
    );
    compare(
        "From a deadline to the return, with a worker of 1 GiB killed",
        5,
        &mut [
            ("forkpool", &mut || ours(1 << 30, false)),
            ("forkpool, waiting for the reaping", &mut || {
                ours(1 << 30, true)
            }),
            ("procspawn pool", &mut || theirs(1 << 30)),
        ],
    );
}

fn orphan() {
    let mut sample = || {
        let mut parent = this_program(PARENT_ROLE)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(parent.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        // The worker shares the pipe, so it ends when both processes have.
        let time = mean(1, || {
            parent
                .kill()
                .and_then(|()| output.read_to_end(&mut Vec::new()))
                .unwrap()
        });
        parent.wait().unwrap();
        time
    };
    compare(
        "From SIGKILL to the parent to the end of its busy worker",
        51,
        &mut [("forkpool", &mut sample)],
    );
}

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some(EXIT_ROLE) => {}
        Some(BareSocket::ROLE) => BareSocket::serve(),
        Some(PARENT_ROLE) => drop(Invoker::new().call(spin, &true, None)),
        _ => {
            // SAFETY: every function that it spawns is in this program. This is its quickest mode.
            unsafe { procspawn::assert_spawn_is_safe() };
            procspawn::init();
            return run(&ROWS);
        }
    }
    ExitCode::SUCCESS
}
