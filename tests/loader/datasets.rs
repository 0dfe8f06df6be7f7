//! The datasets that the tests share, and ways to look at what they give.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use forkpool::loader::{worker_info, Array, ArrayMut, Dataset, DatasetError, LoadError};
use forkpool::loader::{Loader, LoaderBuilder};

/// A timeout for what never ends.
pub const BRIEF: Duration = Duration::from_millis(300);
/// The items of an array that is large enough for shared memory.
pub const LARGE: usize = 16 << 10;

/// An index, its seed, and the id and pid of the worker that made it.
pub type Sample = (usize, u64, Option<u32>, u32);
/// What to do on the way to some indices.
pub type Script = Vec<(usize, String)>;

forkpool::dataset_fn! {
    pub fn scripted(len: usize, script: Script) -> Result<Dataset<Vec<Sample>>, DatasetError> {
        Ok(Dataset::indexed(len, move |key| {
            for (_, action) in script.iter().filter(|(index, _)| *index == key.index()) {
                act(action)?;
            }
            let worker = worker_info().map(|worker| worker.id());
            Ok((key.index(), key.seed(), worker, std::process::id()))
        }))
    }

    /// Each batch is one array, filled with its first index.
    pub fn filled(len: usize, items: usize) -> Result<Dataset<(Array<u32>, u32)>, DatasetError> {
        Ok(Dataset::in_batches(len, move |keys| {
            let mut array = ArrayMut::for_overwrite(items);
            array.fill(keys[0].index() as u32);
            Ok((array.freeze(), std::process::id()))
        }))
    }

    /// The same batches, each made while `others` arrays are alive that are never sent.
    pub fn crowded(len: usize, others: usize) -> Result<Dataset<(Array<u32>, u32)>, DatasetError> {
        Ok(Dataset::in_batches(len, move |keys| {
            let _others: Vec<_> = (0..others).map(|_| ArrayMut::<u32>::zeroed(LARGE / 2)).collect();
            let array = Array::from(&vec![keys[0].index() as u32; 2 * LARGE][..]);
            Ok((array, std::process::id()))
        }))
    }

    /// Each worker yields its own range, with an error for 100 and a panic for 200.
    pub fn ranges(shares: Vec<(u32, u32)>) -> Result<Dataset<Vec<u32>>, DatasetError> {
        Ok(Dataset::stream(move |worker| {
            let (start, end) = *shares.get(worker.id() as usize).ok_or("no share")?;
            Ok((start..end).map(|number| match number {
                100 => Err("a bad record".into()),
                200 => panic!("a worse record"),
                _ => Ok(number),
            }))
        }))
    }
}

pub fn act(action: &str) -> Result<(), DatasetError> {
    match action.split_once(' ').unwrap_or((action, "")) {
        ("fail", message) => return Err(message.into()),
        ("panic", message) => panic!("{message}"),
        ("hang", _) => loop {
            std::thread::park();
        },
        ("sleep", millis) => std::thread::sleep(Duration::from_millis(millis.parse()?)),
        ("exit", code) => {
            eprintln!("last words");
            std::process::exit(code.parse()?)
        }
        ("raise", signal) => unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0);
            libc::signal(signal.parse()?, libc::SIG_DFL);
            libc::raise(signal.parse()?);
        },
        ("log", count) => (0..count.parse()?).for_each(|_: u32| log::warn!("a record")),
        ("mark", path) => mark(path.as_ref()),
        ("await", path) => crate::support::wait_until("a mark", || marks(path.as_ref()) > 0),
        // Only the first to come here goes on to the rest.
        ("once", rest) => {
            let (path, action) = rest.split_once('|').unwrap();
            if marks(path.as_ref()) == 0 {
                mark(path.as_ref());
                act(action)?;
            }
        }
        _ => unreachable!("{action}"),
    }
    Ok(())
}

pub fn mark(path: &Path) {
    let file = OpenOptions::new().create(true).append(true).open(path);
    file.unwrap().write_all(b".").unwrap();
}

pub fn marks(path: &Path) -> usize {
    path.metadata().map_or(0, |file| file.len() as usize)
}

/// An action on a path.
pub fn on(action: &str, path: &Path) -> String {
    format!("{action} {}", path.display())
}

pub fn plain(len: usize) -> LoaderBuilder<Vec<Sample>> {
    with_script(len, &[])
}

pub fn with_script(len: usize, script: &[(usize, &str)]) -> LoaderBuilder<Vec<Sample>> {
    let script = script.iter().map(|&(index, action)| (index, action.into()));
    Loader::builder(scripted, &(len, script.collect()))
}

pub fn all<B>(epoch: impl Iterator<Item = Result<B, LoadError>>) -> Vec<B> {
    epoch.map(Result::unwrap).collect()
}

pub fn indices(epoch: impl Iterator<Item = Result<Vec<Sample>, LoadError>>) -> Vec<Vec<usize>> {
    let of = |batch: Vec<Sample>| batch.iter().map(|sample| sample.0).collect();
    all(epoch).into_iter().map(of).collect()
}

/// The pid of each sample's worker.
pub fn pids(epoch: impl Iterator<Item = Result<Vec<Sample>, LoadError>>) -> Vec<u32> {
    all(epoch).concat().iter().map(|sample| sample.3).collect()
}

#[track_caller]
pub fn assert_filled(array: &Array<u32>, value: usize) {
    // A comparison of slices is quick even in a debug build.
    assert!(
        array[0] == value as u32 && array[1..] == array[..array.len() - 1],
        "array {value}"
    );
}

/// The size of each segment that a process has mapped.
pub fn segments(pid: u32) -> Vec<usize> {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    (maps.lines().filter(|line| line.contains("memfd:forkpool")))
        .map(|line| {
            let mut ends = line
                .split([' ', '-'])
                .map(|end| usize::from_str_radix(end, 16).unwrap());
            let start = ends.next().unwrap();
            ends.next().unwrap() - start
        })
        .collect()
}

pub fn set_limit(resource: impl Into<i64>, value: usize) {
    let limit = libc::rlimit {
        rlim_cur: value as _,
        rlim_max: value as _,
    };
    assert_eq!(unsafe { libc::setrlimit(resource.into() as _, &limit) }, 0);
}
