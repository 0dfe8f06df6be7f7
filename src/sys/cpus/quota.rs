//! The processor quota of the process's cgroup.
//!
//! `available_parallelism` gives only the smaller of that and the calling thread's mask, which
//! hides the quota from a thread that is pinned.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use crate::sys::mounts::MountTable;

/// The tightest quota of the cgroup and its ancestors, in whole processors, if any has one.
pub(super) fn whole_cpus() -> Option<usize> {
    if cfg!(miri) {
        return None;
    }
    whole_cpus_from(|path| std::fs::read(path).ok())
}

fn whole_cpus_from(read: impl Fn(&Path) -> Option<Vec<u8>>) -> Option<usize> {
    let groups = read("/proc/self/cgroup".as_ref())?;
    // Version 2 has one line, with no controllers.
    let version_1 = group_with(&groups, b"cpu");
    let group = version_1.or_else(|| group_with(&groups, b""))?;
    let files: &[&str] = match version_1 {
        Some(_) => &["cpu.cfs_quota_us", "cpu.cfs_period_us"],
        None => &["cpu.max"],
    };

    let table = read("/proc/self/mountinfo".as_ref())?;
    let table = MountTable::parse(&table);
    let mounts = table.iter().filter(|mount| match version_1 {
        Some(_) => mount.kind == b"cgroup" && has(mount.options, b"cpu"),
        None => mount.kind == b"cgroup2",
    });
    let folders = mounts.flat_map(|mount| {
        let below = path_below(&mount.root, group).into_iter();
        (below.flat_map(Path::ancestors)).map(move |folder| (mount, mount.point.join(folder)))
    });
    let quotas = folders.filter_map(|(mount, folder)| {
        let mut text = String::new();
        for file in files.iter().map(|name| folder.join(name)) {
            let content = read(&file).filter(|_| table.leads_into(&file, mount))?;
            text = text + " " + std::str::from_utf8(&content).ok()?;
        }
        // The quota comes before the period. No quota is written as `max` or `-1`.
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        numbers.next()??.checked_div(numbers.next()??)
    });
    quotas.min()?.try_into().ok()
}

/// Our cgroup for `controller`. Each line is `id:controllers:path`, and the path has no escapes.
fn group_with<'a>(groups: &'a [u8], controller: &[u8]) -> Option<&'a Path> {
    groups.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.splitn(3, |&byte| byte == b':');
        let (controllers, path) = (fields.nth(1)?, fields.next()?);
        has(controllers, controller).then(|| Path::new(OsStr::from_bytes(path)))
    })
}

fn has(list: &[u8], item: &[u8]) -> bool {
    list.split(|&byte| byte == b',').any(|found| found == item)
}

/// The way down from a mount's `root` to `group`, as far as it is known. It is `None` if the mount
/// shows a cgroup that is neither ours nor an ancestor, whose quota does not bind us.
///
/// In a cgroup namespace both paths start at the namespace's root, and leave it by `..`.
fn path_below<'a>(root: &Path, group: &'a Path) -> Option<&'a Path> {
    let is_up = |part| part == Component::ParentDir;
    match group.strip_prefix(root) {
        Ok(below) => (!below.components().any(is_up)).then_some(below),
        // The mount shows an ancestor of the namespace, and the names in between are hidden.
        Err(_) => (root.components().skip(1).all(is_up)).then_some(Path::new("")),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn quota(groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<usize> {
        let proc = [
            ("/proc/self/cgroup", groups),
            ("/proc/self/mountinfo", mounts),
        ];
        whole_cpus_from(|path| {
            let mut all = proc.iter().chain(files);
            let file = all.find(|(name, _)| Path::new(name) == path)?;
            Some(file.1.into())
        })
    }

    #[test]
    fn the_tightest_quota_of_version_2_counts_and_rounds_down() {
        let mounts = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";
        let files = [
            ("/cg/a/b/c/cpu.max", "max 100000\n"),
            ("/cg/a/b/cpu.max", "800000 100000\n"),
            ("/cg/a/cpu.max", "290000 100000\n"),
            ("/cg/other/cpu.max", "100000 100000\n"),
        ];
        assert_eq!(quota("0::/a/b/c\n", mounts, &files), Some(2));
        assert_eq!(quota("0::/a/b/c\n", mounts, &files[..2]), Some(8));
        assert_eq!(quota("0::/a/b/c\n", mounts, &files[..1]), None);
    }

    #[test]
    fn version_1_is_found_beside_version_2_and_below_a_containers_root() {
        let groups = "5:cpuset:/x\n4:cpu,cpuacct:/docker/1/job\n0::/y\n";
        let mounts = "1 0 0:1 / /cg/set rw - cgroup cgroup rw,cpuset\n\
                      2 0 0:2 /docker/1 /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n\
                      3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw\n";
        let files = [
            ("/cg/cpu/cpu.cfs_quota_us", "-1\n"),
            ("/cg/cpu/cpu.cfs_period_us", "100000\n"),
            ("/cg/cpu/job/cpu.cfs_quota_us", "150000\n"),
            ("/cg/cpu/job/cpu.cfs_period_us", "50000\n"),
        ];
        assert_eq!(quota(groups, mounts, &files), Some(3));
        assert_eq!(quota(groups, mounts, &files[..2]), None);
    }

    const ONE: &str = "100000 100000\n";
    const FOUR: &str = "400000 100000\n";

    #[test]
    fn a_bind_mount_counts_only_if_it_shows_our_cgroup_or_an_ancestor() {
        let files = [("/cg/a/b/cpu.max", FOUR), ("/mnt/cpu.max", ONE)];
        for (root, expected) in [
            ("/other", 4),
            ("/a/bb", 4),
            ("/a/b/child", 4),
            ("/a/b", 1),
            ("/a", 1),
        ] {
            let mounts = format!(
                "30 24 0:26 / /cg rw - cgroup2 cgroup2 rw\n\
                 31 24 0:26 {root} /mnt rw - cgroup2 cgroup2 rw\n"
            );
            assert_eq!(
                quota("0::/a/b\n", &mounts, &files),
                Some(expected),
                "{root}"
            );
        }
    }

    #[test]
    fn a_mount_that_lies_over_ours_supplies_no_quota() {
        for (point, file) in [
            ("/cg", "/cg/cpu.max"),
            ("/cg/a", "/cg/a/cpu.max"),
            ("/cg/a/cpu.max", "/cg/a/cpu.max"),
        ] {
            // The root comes last, as after a `pivot_root`, and hides nothing.
            let mounts = format!(
                "30 24 0:26 / /cg rw - cgroup2 cgroup2 rw\n\
                 31 30 0:26 /other {point} rw - cgroup2 cgroup2 rw\n\
                 32 24 0:26 /a /own rw - cgroup2 cgroup2 rw\n\
                 24 1 8:1 / / rw - ext4 /dev/sda rw\n"
            );
            let files = [(file, ONE), ("/own/cpu.max", FOUR)];
            assert_eq!(quota("0::/a\n", &mounts, &files), Some(4), "{point}");
        }
    }

    #[test]
    fn the_escapes_of_a_root_and_of_a_mount_point_are_decoded() {
        let mounts = "30 24 0:26 /job\\134x2d\\0401 /my\\040-\\011cg\\012 rw - cgroup2  rw\n";
        let files = [("/my -\tcg\n/a:b\r/cpu.max", FOUR)];
        assert_eq!(quota("0::/job\\x2d 1/a:b\r\n", mounts, &files), Some(4));
    }

    #[test]
    fn a_path_need_not_be_text() {
        let quota = whole_cpus_from(|path| match path.as_os_str().as_bytes() {
            b"/proc/self/cgroup" => Some(b"0::/\xfe\n".into()),
            b"/proc/self/mountinfo" => Some(b"3 2 0:1 / /\xff rw - cgroup2 none rw\n".into()),
            b"/\xff/\xfe/cpu.max" => Some(FOUR.into()),
            _ => None,
        });
        assert_eq!(quota, Some(4));
    }

    #[test]
    fn in_a_namespace_only_an_ancestor_counts() {
        for (group, root, expected) in [
            ("/", "/", Some(1)),
            ("/a", "/../..", Some(1)),
            ("/../moved", "/..", Some(1)),
            ("/../moved", "/", None),
            ("/../../moved", "/..", None),
            ("/", "/../other", None),
        ] {
            let mounts = format!("30 24 0:26 {root} /cg rw - cgroup2 cgroup2 rw\n");
            let found = quota(&format!("0::{group}\n"), &mounts, &[("/cg/cpu.max", ONE)]);
            assert_eq!(found, expected, "{group} in {root}");
        }
    }
}
