//! What a worker prints and logs.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker};
use log::{Level, LevelFilter};

use crate::functions::*;
use crate::support::{in_child, isolated};
use crate::{matched, AMPLE, BRIEF};

forkpool::timed_fn! {
    fn chatter() -> Result<usize, ()> {
        print!("rust ");
        unsafe { libc::printf(c"c ".as_ptr()) };
        eprint!("error ");
        Ok(std::io::stdin().read(&mut [0]).unwrap())
    }

    /// Prints beside a thread of its own, which may keep standard output locked for ever.
    fn print_in_company(locks: bool) -> Result<(), ()> {
        print!("rust ");
        unsafe { libc::printf(c"c ".as_ptr()) };
        let (tell, hear) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let _locked = locks.then(|| std::io::stdout().lock());
            tell.send(()).unwrap();
            stall()
        });
        hear.recv().map_err(drop)
    }

    fn print_lines(count: u32) -> Result<(), ()> {
        setup {
            let text: String = (0..count).map(|line| format!("{line}\n")).collect();
        }
        eprint!("{text}");
        Ok(())
    }

    fn flood_after_logging_in_setup(_input: ()) -> Result<(), ()> {
        setup {
            log::warn!(target: "kernels", "keeps the caller in its logger");
            std::thread::sleep(BRIEF);
            log::warn!(target: "kernels", "lies before the end of the set-up");
        }
        loop {
            eprint!("{:10000}", "");
        }
    }

    fn flood(fd: i32) -> Result<(), ()> {
        let mut stream = unsafe { File::from_raw_fd(fd) };
        loop {
            let _ = stream.write(&[b'x'; 10_000]);
        }
    }

    fn log_each_level() -> Result<(), ()> {
        Level::iter().for_each(|level| log::log!(target: "kernels", level, "at {level}"));
        Ok(())
    }

    fn log_from_threads_and_crash(count: u32) -> Result<(), ()> {
        std::thread::scope(|scope| {
            for letter in ["a", "b", "c"] {
                scope.spawn(move || (0..count).for_each(|_| log::error!(target: "kernels", "{}", letter.repeat(50_000))));
            }
        });
        die_of(libc::SIGKILL)
    }

    fn flood_the_log() -> Result<(), ()> {
        loop {
            log::error!(target: "kernels", "again");
        }
    }
}

/// Points `fd` at a new pipe, and returns the end to read.
fn capture(fd: i32) -> File {
    let mut ends = [0; 2];
    unsafe {
        assert_eq!(libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC), 0);
        libc::dup2(ends[1], fd);
        libc::close(ends[1]);
        File::from_raw_fd(ends[0])
    }
}

/// What `body` and its workers print to the standard output and error.
fn printed_by(body: impl FnOnce()) -> [String; 2] {
    let saved = [1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 10) });
    let readers = [1, 2]
        .map(capture)
        .map(|pipe| std::thread::spawn(|| std::io::read_to_string(pipe).unwrap()));
    body();
    unsafe { [libc::dup2(saved[0], 1), libc::dup2(saved[1], 2)] };
    readers.map(|reader| reader.join().unwrap())
}

static RECORDS: Mutex<Vec<(Level, String)>> = Mutex::new(Vec::new());

/// Keeps the records of the target `kernels`, and takes this long over each.
struct Recorder(Duration);

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        if record.target() == "kernels" {
            assert_eq!(
                (record.file(), record.module_path()),
                (Some(file!()), Some(module_path!()))
            );
            RECORDS
                .lock()
                .unwrap()
                .push((record.level(), record.args().to_string()));
            std::thread::sleep(self.0);
        }
    }

    fn flush(&self) {}
}

fn record(level: LevelFilter, delay: Duration) {
    log::set_logger(Box::leak(Box::new(Recorder(delay)))).unwrap();
    log::set_max_level(level);
}

isolated! {
    fn prints_reach_our_streams_and_not_the_channel() {
        let printed = printed_by(|| {
            let mut invoker = Invoker::new();
            (0..2).for_each(|_| assert_eq!(invoker.call(chatter, &(), AMPLE).unwrap().value, 0));
        });
        assert_eq!(printed, ["rust c rust c ", "error error "]);
    }

    fn a_worker_with_no_thread_but_its_watchdog_starts_none_to_flush() {
        for _ in 0..20 {
            let mut invoker = Invoker::new();
            let threads = std::fs::read_dir(format!("/proc/{}/task", worker_of(&mut invoker)));
            assert_eq!(threads.unwrap().count(), 2);
        }
    }

    fn prints_arrive_while_the_function_has_left_a_thread() {
        let printed = printed_by(|| _ = Invoker::new().call(print_in_company, &false, AMPLE).unwrap());
        assert_eq!(printed[0], "rust c ");
    }

    fn a_thread_that_keeps_standard_output_locked_holds_up_no_reply() {
        printed_by(|| {
            let mut invoker = Invoker::new();
            invoker.call(print_in_company, &true, AMPLE).unwrap();
            (0..3).for_each(|_| assert_eq!(invoker.call(echo, &vec![1], AMPLE).unwrap().value, [1]));
        });
    }

    fn nothing_is_printed_when_forwarding_is_off_or_by_the_library_itself() {
        let printed = printed_by(|| {
            silent().call(chatter, &(), AMPLE).unwrap();
            let mut invoker = Invoker::new();
            invoker.call(hang, &(), BRIEF).unwrap_err();
            invoker.call(raise, &libc::SIGSEGV, AMPLE).unwrap_err();
        });
        assert_eq!(printed, ["", ""]);
    }

    fn much_output_is_passed_on_whole_and_in_order() {
        let [_, stderr] = printed_by(|| drop(Invoker::new().call(print_lines, &300_000, AMPLE)));
        assert!(stderr.lines().map(|line| line.parse::<u32>().unwrap()).eq(0..300_000));
    }

    fn the_deadline_holds_under_a_flood_that_nobody_reads() {
        in_child(|| {
            let _unread = [1, 2].map(capture);
            for (mut invoker, fd) in [(Invoker::new(), 1), (Invoker::new(), 2), (silent(), 2)] {
                matched!(invoker.call(flood, &fd, BRIEF * 5), Err(CallError::Timeout));
            }
        });
    }

    fn the_deadline_holds_under_a_flood_to_a_terminal_that_nobody_reads() {
        if crate::support::gvisor_lacks("limit on a terminal's output") {
            return;
        }
        in_child(|| {
            let (mut master, mut slave) = (0, 0);
            unsafe {
                assert_eq!(libc::openpty(&mut master, &mut slave, null_mut(), null_mut(), null_mut()), 0);
                libc::dup2(slave, 2);
                libc::alarm(20);
            }
            // A terminal polls as writable while it has room for a single byte.
            matched!(Invoker::new().call(print_lines, &300_000, BRIEF * 30), Err(CallError::Timeout));
            let mut shown = [0; 6];
            unsafe { File::from_raw_fd(master) }.read_exact(&mut shown).unwrap();
            assert_eq!(&shown, b"0\r\n1\r\n");
        });
    }

    fn the_deadline_starts_after_a_setup_even_if_the_output_that_follows_is_stalled() {
        in_child(|| {
            record(LevelFilter::Warn, BRIEF * 5);
            let _unread = capture(2);
            unsafe {
                assert!(libc::fcntl(2, libc::F_SETPIPE_SZ, 4096) > 0);
                libc::alarm(20);
            }
            let outcome = Invoker::new().call(flood_after_logging_in_setup, &(), BRIEF * 30);
            matched!(outcome, Err(CallError::Timeout));
        });
    }

    fn the_deadline_holds_under_a_flood_to_a_socket_that_nobody_reads() {
        in_child(|| {
            let (ours, mut theirs) = UnixStream::pair().unwrap();
            // The smallest buffer polls as writable with less room than one write takes.
            let size: libc::c_int = 0;
            unsafe {
                libc::dup2(ours.as_raw_fd(), 2);
                libc::setsockopt(2, libc::SOL_SOCKET, libc::SO_SNDBUF, std::ptr::from_ref(&size).cast(), 4);
                libc::write(2, c">".as_ptr().cast(), 1);
                libc::alarm(20);
            }
            matched!(Invoker::new().call(flood, &2, BRIEF * 30), Err(CallError::Timeout));
            theirs.read_exact(&mut [0; 100]).unwrap();
        });
    }

    #[cfg(target_env = "gnu")]
    fn the_deadline_runs_though_what_a_worker_printed_at_its_start_is_stuck() {
        in_child(|| {
            let _unread = capture(2);
            unsafe {
                let size = libc::fcntl(2, libc::F_GETPIPE_SZ) as usize;
                assert_eq!(libc::write(2, vec![0_u8; size].as_ptr().cast(), size), size as isize);
                libc::alarm(20);
            }
            // The dynamic loader then prints before the worker's hello. The reply waits behind that.
            let mut invoker = Invoker::builder().env("LD_DEBUG", "statistics").build();
            matched!(invoker.call(echo, &vec![1], BRIEF * 10), Err(CallError::Timeout));
        });
    }

    fn a_socket_of_ours_that_is_no_longer_read_raises_no_sigpipe() {
        in_child(|| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            theirs.shutdown(Shutdown::Read).unwrap();
            unsafe {
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                libc::dup2(ours.as_raw_fd(), 2);
            }
            Invoker::new().call(print_lines, &1000, AMPLE).unwrap();
        });
    }

    fn a_broken_stderr_of_ours_raises_no_sigpipe() {
        in_child(|| {
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
            drop(capture(2));
            Invoker::new().call(print_lines, &100_000, AMPLE).unwrap();
        });
    }

    fn a_host_that_closed_its_standard_streams_can_call() {
        in_child(|| {
            (0..3).for_each(|fd| assert_eq!(unsafe { libc::close(fd) }, 0));
            let mut invoker = Invoker::new();
            for _ in 0..2 {
                invoker.call(chatter, &(), AMPLE).unwrap();
                (0..3).for_each(|fd| assert_eq!(unsafe { libc::write(fd, c"stray".as_ptr().cast(), 5) }, -1));
            }
        });
    }

    fn records_reach_our_logger_with_their_level_and_target() {
        record(LevelFilter::Warn, Duration::ZERO);
        let mut invoker = Invoker::new();
        for (filter, count) in [(LevelFilter::Warn, 2), (LevelFilter::Trace, 5), (LevelFilter::Off, 0)] {
            log::set_max_level(filter);
            invoker.call(log_each_level, &(), AMPLE).unwrap();
            let wanted: Vec<_> = Level::iter().take(count).map(|level| (level, format!("at {level}"))).collect();
            assert_eq!(std::mem::take(&mut *RECORDS.lock().unwrap()), wanted);
        }
    }

    fn records_of_many_threads_arrive_whole_even_just_before_a_crash() {
        record(LevelFilter::Error, Duration::from_millis(2));
        matched!(Invoker::new().call(log_from_threads_and_crash, &20, AMPLE), Err(CallError::Signaled { .. }));
        for letter in ["a", "b", "c"] {
            let whole = (Level::Error, letter.repeat(50_000));
            assert_eq!(RECORDS.lock().unwrap().iter().filter(|&record| *record == whole).count(), 20);
        }
    }

    fn the_deadline_holds_under_a_flood_of_records_to_a_slow_logger() {
        record(LevelFilter::Error, BRIEF * 4);
        matched!(Invoker::new().call(flood_the_log, &(), BRIEF * 10), Err(CallError::Timeout));
        assert!(RECORDS.lock().unwrap().len() <= 4);
    }
}
