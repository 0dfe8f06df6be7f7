//! Looking at processes from outside.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::wait_until;

/// A file through which a worker tells the test some process ids.
pub struct Note(pub PathBuf);

impl Note {
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!(
            "note-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = fs::remove_file(&path);
        Self(path)
    }

    pub fn write(path: &Path, pids: &[u32]) {
        let words: Vec<_> = pids.iter().map(u32::to_string).collect();
        fs::write(path, words.join(" ") + "\n").unwrap();
    }

    /// Waits for the note.
    pub fn read(&self) -> Vec<u32> {
        let text = || fs::read_to_string(&self.0).unwrap_or_default();
        wait_until("the note is written", || text().ends_with('\n'));
        text()
            .split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect()
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// The fields of `/proc/PID/stat` from the state on, or `None` once the process is reaped.
fn stat(pid: u32) -> Option<Vec<String>> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let line = String::from_utf8_lossy(&line);
    Some(
        line.rsplit_once(") ")?
            .1
            .split(' ')
            .map(Into::into)
            .collect(),
    )
}

pub fn state(pid: u32) -> Option<char> {
    stat(pid)?[0].chars().next()
}

pub fn is_reaped(pid: u32) -> bool {
    state(pid).is_none()
}

/// Waits until all the threads of each process have ended. An orphan may stay a zombie.
pub fn await_deaths(pids: &[u32]) {
    for &pid in pids {
        wait_until("a process ends", || has_ended(pid));
    }
}

fn has_ended(pid: u32) -> bool {
    stat(pid).map_or(true, |stat| stat[0] == "Z" && stat[17] == "1")
}

/// Asserts that the processes end within the second that is promised once their parent has.
///
/// The second is a hundred short sleeps, so that it stretches on a loaded machine as their time does.
#[track_caller]
pub fn assert_prompt_deaths(pids: &[u32]) {
    for _ in 0..100 {
        if pids.iter().copied().all(has_ended) {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("{pids:?} outlived their parent by a second");
}

/// This process's children, zombies included.
pub fn children() -> Vec<u32> {
    let me = std::process::id().to_string();
    (fs::read_dir("/proc").unwrap())
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&pid| stat(pid).is_some_and(|stat| stat[1] == me))
        .collect()
}

/// The open descriptors of a process, in order, with what each leads to.
pub fn descriptors(pid: u32) -> Vec<(i32, String)> {
    let entries: Vec<_> = fs::read_dir(format!("/proc/{pid}/fd"))
        .unwrap()
        .map(Result::unwrap)
        .map(|entry| entry.path())
        .collect();
    let mut found: Vec<_> = (entries.iter())
        .filter_map(|path| {
            let target = fs::read_link(path).ok()?.display().to_string();
            Some((path.file_name()?.to_str()?.parse().ok()?, target))
        })
        .collect();
    found.sort();
    found
}

pub fn send(pid: u32, signal: i32) {
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}
