//! What both benchmarks share: choosing rows, and sampling their contenders in turn.
//!
//! The variable `LAST_RELEASE` names the same program, built on the last release. It is started on
//! each row too, and at each table it takes the samples that this one asks for. So every contender
//! of ours gets a twin.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode, Stdio};

/// How the name of each contender of ours starts.
const OURS: &str = "forkpool";
const TWIN_ROLE: &str = "--twin";
/// In place of a contender's number: the table is finished.
const END: u8 = u8::MAX;

thread_local! {
    /// Leads to the other build, during a row.
    static SOCKET: RefCell<Option<UnixStream>> = const { RefCell::new(None) };
}

/// A name, and what takes one sample.
pub type Contender<'a> = (String, Box<dyn FnMut() -> f64 + 'a>);

/// A part of a benchmark that can be run by name.
pub enum Row {
    /// It calls [`table`].
    Timed(&'static str, fn()),
    /// It prints sizes, so the two builds run it one after the other.
    Sized(&'static str, fn()),
}

impl Row {
    fn name(&self) -> &'static str {
        let (Self::Timed(name, _) | Self::Sized(name, _)) = self;
        name
    }

    fn run(&self) {
        let (Self::Timed(_, measure) | Self::Sized(_, measure)) = self;
        let Some(program) = std::env::var_os("LAST_RELEASE") else {
            return measure();
        };
        let mut command = Command::new(program);
        command.env_remove("LAST_RELEASE");
        let status = if let Self::Sized(..) = self {
            measure();
            println!("\nThe same with the last release:");
            command.arg(self.name()).status()
        } else {
            let (ours, theirs) = UnixStream::pair().unwrap();
            command.args([TWIN_ROLE, self.name()]).stdout(Stdio::null());
            let mut twin = command.stdin(OwnedFd::from(theirs)).spawn().unwrap();
            // It holds the twin's end, which would hide the twin's death.
            drop(command);
            SOCKET.set(Some(ours));
            measure();
            SOCKET.take();
            twin.wait()
        };
        assert!(status.unwrap().success(), "the last release failed");
    }
}

/// Whether this is the last release's build, whose other contenders are never sampled.
pub fn is_twin() -> bool {
    std::env::args().nth(1).is_some_and(|it| it == TWIN_ROLE)
}

/// Runs the rows that the command line names, or else all.
pub fn run(rows: &[Row]) -> ExitCode {
    let wanted: Vec<_> = std::env::args().skip(1 + usize::from(is_twin())).collect();
    let names: Vec<_> = rows.iter().map(Row::name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        let names = names.join(", ");
        eprintln!("there is no row {unknown:?}; the rows are {names}");
        return ExitCode::from(2);
    }
    if is_twin() {
        let socket = std::io::stdin().as_fd().try_clone_to_owned().unwrap();
        SOCKET.set(Some(socket.into()));
    }
    for row in rows {
        if wanted.is_empty() || wanted.iter().any(|name| name == row.name()) {
            row.run();
        }
    }
    ExitCode::SUCCESS
}

/// Samples the contenders in turn, and prints each one's figures through `show`.
pub fn table(title: &str, rounds: usize, show: fn(f64) -> String, contenders: Vec<Contender<'_>>) {
    let socket = SOCKET.with_borrow(|it| it.as_ref().map(|it| it.try_clone().unwrap()));
    let socket = socket.as_ref();
    if let Some(socket) = socket.filter(|_| is_twin()) {
        return serve(socket, contenders);
    }
    // The twin is ready once it has set its own contenders up.
    socket.map(receive);
    let (mut all, mut twins) = (Vec::<Contender<'_>>::new(), 0);
    for (name, sample) in contenders {
        let variant = name.strip_prefix(OURS).map(String::from);
        all.push((name, sample));
        if let Some((mut socket, variant)) = socket.zip(variant) {
            let ask = move || {
                socket.write_all(&[twins]).unwrap();
                receive(socket)
            };
            all.push((format!("last release{variant}"), Box::new(ask)));
            twins += 1;
        }
    }
    let samples = interleave(&mut all, rounds);
    if let Some(mut socket) = socket {
        socket.write_all(&[END]).unwrap();
    }

    println!("\n{title}, {rounds} rounds\n");
    println!("| | median | least | most | ÷ first | ÷ last release (middle half) |");
    println!("|---|---|---|---|---|---|");
    for (index, (name, _)) in all.iter().enumerate() {
        let [least, _, median, _, most] = quartiles(samples[index].clone());
        let ratio = median / quartiles(samples[0].clone())[2];
        let [median, least, most] = [median, least, most].map(show);
        let mut change = String::new();
        if socket.is_some() && name.starts_with(OURS) {
            let pairs = samples[index].iter().zip(&samples[index + 1]);
            let [_, low, middle, high, _] = quartiles(pairs.map(|(new, old)| new / old).collect());
            change = format!("{middle:.2} ({low:.2} to {high:.2})");
        }
        println!("| {name} | {median} | {least} | {most} | {ratio:.2} | {change} |");
    }
}

/// Each contender's samples, by round. The rounds go forwards and backwards in turn, so that none
/// always follows the same other.
fn interleave(contenders: &mut [Contender<'_>], rounds: usize) -> Vec<Vec<f64>> {
    let count = contenders.len();
    let mut samples = vec![Vec::new(); count];
    // The first round only warms up.
    for round in 0..=rounds {
        for step in 0..count {
            let step = if round % 2 == 0 { step } else { count - step };
            let index = (round / 2 + step) % count;
            let sample = contenders[index].1();
            samples[index].extend((round > 0).then_some(sample));
        }
    }
    samples
}

fn quartiles(mut figures: Vec<f64>) -> [f64; 5] {
    figures.sort_by(f64::total_cmp);
    [0, 1, 2, 3, 4].map(|quarter| figures[((figures.len() - 1) * quarter + 2) / 4])
}

/// In the twin: takes the samples that are asked for, until the table is finished.
fn serve(mut socket: &UnixStream, mut contenders: Vec<Contender<'_>>) {
    contenders.retain(|(name, _)| name.starts_with(OURS));
    let (mut figure, mut number) = (0.0_f64, [0]);
    loop {
        socket.write_all(&figure.to_ne_bytes()).unwrap();
        socket.read_exact(&mut number).unwrap();
        if number == [END] {
            return;
        }
        figure = contenders[usize::from(number[0])].1();
    }
}

fn receive(mut socket: &UnixStream) -> f64 {
    let mut bytes = [0; 8];
    socket.read_exact(&mut bytes).expect("the twin failed");
    f64::from_ne_bytes(bytes)
}
