//! The contenders that live in other processes: a bare socket, and Python.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

pub fn this_program(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg(role);
    command
}

/// A child that sends or takes as many bytes as it is told, over a blocking socket.
pub struct BareSocket(UnixStream, Child);

impl BareSocket {
    pub const ROLE: &str = "--serve-socket";

    pub fn start() -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let child = this_program(Self::ROLE)
            .stdin(OwnedFd::from(theirs))
            .spawn();
        Self(ours, child.unwrap())
    }

    pub fn fetch(&mut self, size: usize) -> Vec<u8> {
        self.0.write_all(&size.to_ne_bytes()).unwrap();
        let mut bytes = vec![0; size];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    pub fn deliver(&mut self, bytes: &[u8]) {
        self.0
            .write_all(&(-(bytes.len() as isize)).to_ne_bytes())
            .unwrap();
        self.0.write_all(bytes).unwrap();
        self.0.read_exact(&mut [0]).unwrap();
    }

    pub fn serve() {
        // SAFETY: `start` passed the socket as standard input, which nothing else reads.
        let mut socket = unsafe { UnixStream::from_raw_fd(0) };
        let mut size = [0; size_of::<usize>()];
        while socket.read_exact(&mut size).is_ok() {
            let size = isize::from_ne_bytes(size);
            if size < 0 {
                socket
                    .read_exact(&mut vec![0; size.unsigned_abs()])
                    .unwrap();
            }
            socket.write_all(&vec![1; size.max(1) as usize]).unwrap();
        }
    }
}

impl Drop for BareSocket {
    fn drop(&mut self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
        let _ = self.1.wait();
    }
}

/// `executor.py`, which keeps its own time.
pub struct Python(Child, BufReader<ChildStdout>);

impl Python {
    pub fn start() -> Self {
        let mut child = Command::new("python3")
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/src/bin/invoker/executor.py"
            ))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("this benchmark needs python3");
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(child, answers)
    }

    /// The mean time of `count` repeats of an action.
    pub fn time(&mut self, action: &str, count: u32, size: usize) -> Duration {
        writeln!(self.0.stdin.as_ref().unwrap(), "{action} {count} {size}").unwrap();
        let mut answer = String::new();
        self.1.read_line(&mut answer).unwrap();
        Duration::from_secs_f64(answer.trim().parse().unwrap())
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
