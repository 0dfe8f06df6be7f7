//! The invoker beside a bare socket or spawn, `procspawn`, and Python's `ProcessPoolExecutor`.
//!
//! Usage: `cargo run --release --manifest-path benches/processes/Cargo.toml --bin invoker [ROW...]`

mod peers;

use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use forkpool::invoke::{CallError, Invoker};
use peers::{this_program, BareSocket, Python};
use serde_bytes::ByteBuf;

const ROWS: [(&str, fn()); 8] = [
    ("warm", warm),
    ("paced", paced),
    ("cold", || cold(0)),
    ("cold-4g", || cold(4 << 30)),
    ("reply", reply),
    ("request", request),
    ("timeout", timeout),
    ("orphan", orphan),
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

/// A name, and what takes one sample.
type Contender<'a> = (&'a str, &'a mut dyn FnMut() -> Duration);

/// Samples the contenders in turn, in a rotating order, and prints each beside the first.
fn compare(title: &str, rounds: usize, contenders: &mut [Contender<'_>]) {
    let count = contenders.len();
    let mut samples = vec![Vec::new(); count];
    // The first round only warms up.
    for round in 0..=rounds {
        for index in (0..count).map(|index| (index + round) % count) {
            let sample = contenders[index].1();
            samples[index].extend((round > 0).then_some(sample));
        }
    }
    samples.iter_mut().for_each(|each| each.sort());
    println!("\n{title}, {rounds} rounds\n");
    println!("| | median | least | most | first / this |\n|---|---|---|---|---|");
    for ((name, _), each) in contenders.iter().zip(&samples) {
        let (median, least, most) = (each[rounds / 2], each[0], each[rounds - 1]);
        let ratio = samples[0][rounds / 2].as_secs_f64() / median.as_secs_f64();
        println!("| {name} | {median:.2?} | {least:.2?} | {most:.2?} | {ratio:.2} |");
    }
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
    python.time("ballast", 1, resident);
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
        7,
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
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    match wanted.first().map(String::as_str) {
        Some(EXIT_ROLE) => {}
        Some(BareSocket::ROLE) => BareSocket::serve(),
        Some(PARENT_ROLE) => drop(Invoker::new().call(spin, &true, None)),
        _ => {
            // SAFETY: every function that it spawns is in this program. This is its quickest mode.
            unsafe { procspawn::assert_spawn_is_safe() };
            procspawn::init();
            let names = ROWS.map(|(name, _)| name);
            if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
                eprintln!(
                    "there is no row {unknown:?}; the rows are {}",
                    names.join(", ")
                );
                return ExitCode::FAILURE;
            }
            for (name, run) in ROWS {
                if wanted.is_empty() || wanted.iter().any(|each| each == name) {
                    run();
                }
            }
        }
    }
    ExitCode::SUCCESS
}
