//! How much room the system has for named shared memory.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;

use crate::sys::mounts::unescape;
use crate::sys::process::memory::available_space;

const DEFAULT_MOUNT: &CStr = c"/dev/shm";

/// The bytes that are free in `/dev/shm`; without that mount, in the shm mount that has the most;
/// and `None` if there is no such mount, or no `/proc` to tell.
///
/// An shm mount is a tmpfs with `shm` in its source or in the last part of its path.
///
/// The loader's own shared memory is not bound by this, but by
/// [its budget](super::LoaderBuilder::shared_memory_budget).
///
/// ```
/// if let Some(bytes) = forkpool::loader::shared_memory_space() {
///     println!("{} MiB of shared memory are free", bytes >> 20);
/// }
/// ```
#[must_use]
pub fn shared_memory_space() -> Option<u64> {
    let table = std::fs::read("/proc/self/mounts").ok()?;
    space(&table, |path| available_space(path).ok())
}

fn space(table: &[u8], available: impl Fn(&CStr) -> Option<u64>) -> Option<u64> {
    let mounts = shm_mounts(table);
    let default = mounts.iter().find(|path| ***path == *DEFAULT_MOUNT);
    (default.and_then(|path| available(path)))
        .or_else(|| mounts.iter().filter_map(|path| available(path)).max())
}

/// The paths of the shm mounts in `table`. Lines that make no sense are passed over.
fn shm_mounts(table: &[u8]) -> Vec<CString> {
    // A later mount on the same path hides an earlier one.
    let mounts: BTreeMap<_, _> = table
        .split(|&byte| byte == b'\n')
        .filter_map(mount)
        .collect();
    (mounts.into_iter())
        .filter_map(|(path, is_shm)| is_shm.then_some(path))
        .collect()
}

/// A line's path, and whether it is an shm mount.
fn mount(line: &[u8]) -> Option<(CString, bool)> {
    // One space parts the fields. The source may be empty, and other white space is not escaped.
    let mut fields = line.split(|&byte| byte == b' ');
    let (source, path, kind) = (fields.next()?, fields.next()?, fields.next()?);
    let path = CString::new(unescape(path).as_os_str().as_bytes()).ok()?;
    let name = path
        .to_bytes()
        .strip_prefix(b"/")?
        .rsplit(|&byte| byte == b'/')
        .next()?;
    let says_shm = |text: &[u8]| text.windows(3).any(|part| part == b"shm");
    let is_shm =
        *path == *DEFAULT_MOUNT || kind == b"tmpfs" && (says_shm(source) || says_shm(name));
    Some((path, is_shm))
}

/// The entry point of the fuzz target. Reads `data` as either kind of table, and as a path in a sound one.
#[cfg(any(fuzzing, test))]
pub fn mount_table(data: &[u8]) {
    let table = crate::sys::mounts::MountTable::parse(data);
    for mount in table.iter().take(8) {
        table.leads_into(&mount.point, mount);
    }

    let mounts = shm_mounts(data);
    assert!(mounts.iter().all(|path| path.to_bytes().starts_with(b"/")));
    assert_eq!(space(data, |_| Some(1)).is_some(), !mounts.is_empty());

    if let Ok(path) = CString::new([b"/", data].concat()) {
        let escaped = path.to_bytes().iter().flat_map(|&byte| match byte {
            b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
            _ => vec![byte],
        });
        let line = [b"shm ", &*escaped.collect::<Vec<_>>(), b" tmpfs rw 0 0\n"].concat();
        assert_eq!(shm_mounts(&line), [path]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn space_in(table: &str) -> Option<u64> {
        space(table.as_bytes(), |path| match path.to_str().unwrap() {
            "/dev/shm" => Some(64),
            "/run/shm" => Some(100),
            "/mnt/big disk" => Some(900),
            "/gone/shm" => None,
            _ => Some(5000),
        })
    }

    const OTHERS: &str = "tmpfs /run/shm tmpfs rw 0 0\n\
        shm /mnt/big\\040disk tmpfs rw 0 0\n\
        tmpfs /gone/shm tmpfs rw 0 0\n\
        /dev/sda /mnt/shm ext4 rw 0 0\n\
        tmpfs /home/rashmi/cache tmpfs rw 0 0\n";

    #[test]
    fn dev_shm_comes_before_larger_mounts() {
        assert_eq!(
            space_in(&format!("{OTHERS}none /dev/shm tmpfs rw 0 0")),
            Some(64)
        );
        assert_eq!(
            space_in(&format!(" /dev/shm tmpfs rw 0 0\n{OTHERS}")),
            Some(64)
        );
    }

    #[test]
    fn without_dev_shm_the_largest_shm_mount_counts() {
        assert_eq!(space_in(OTHERS), Some(900));
    }

    #[test]
    fn a_hidden_mount_does_not_count() {
        let table = format!("{OTHERS}/dev/sdb /mnt/big\\040disk ext4 rw 0 0\n");
        assert_eq!(space_in(&table), Some(100));
    }

    #[test]
    fn with_no_shm_mount_there_is_none() {
        for table in [
            "",
            "\n\n",
            "shm",
            "tmpfs /tmp tmpfs rw 0 0",
            "shm /a\\000 tmpfs",
        ] {
            assert_eq!(space_in(table), None, "{table:?}");
        }
    }

    #[test]
    fn any_path_survives_the_kernels_escapes() {
        for path in [&b"a b\tc\nd"[..], b"\\040", b"\\", b"\\777", b"\xff\r", b""] {
            mount_table(path);
        }
    }
}
