//! The processor quota of the process's cgroup.
//!
//! `available_parallelism` gives only the smaller of that and the calling thread's mask, which
//! hides the quota from a thread that is pinned.

use std::path::{Path, PathBuf};

/// The tightest quota of the cgroup and its ancestors, in whole processors, if any has one.
pub(super) fn whole_cpus() -> Option<usize> {
    if cfg!(miri) {
        return None;
    }
    whole_cpus_from(|path| Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned()))
}

fn whole_cpus_from(read: impl Fn(&Path) -> Option<String>) -> Option<usize> {
    let groups = read("/proc/self/cgroup".as_ref())?;
    // Each line is `id:controllers:path`. Version 2 has one, with no controllers.
    let group_with = |controller| {
        groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            has(controllers, controller).then_some(path)
        })
    };
    let version_1 = group_with("cpu");
    let group = Path::new(version_1.or_else(|| group_with(""))?);

    // Each line is `id parent device root mount-point ... - type source options`.
    let mounts = read("/proc/self/mountinfo".as_ref())?;
    let folders = mounts.lines().filter_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let is_wanted = match version_1 {
            Some(_) => filesystem.starts_with("cgroup ") && has(filesystem, "cpu"),
            None => filesystem.starts_with("cgroup2 "),
        };
        let mut fields = mount.split(' ').skip(3).filter(|_| is_wanted);
        let (root, point) = (fields.next()?, Path::new(fields.next()?));
        let below = group.strip_prefix(root).unwrap_or("".as_ref());
        Some(below.ancestors().map(|folder| point.join(folder)))
    });

    let quota_in = |folder: PathBuf| {
        let both = match version_1 {
            Some(_) => {
                let quota = read(&folder.join("cpu.cfs_quota_us"))?;
                quota + " " + &read(&folder.join("cpu.cfs_period_us"))?
            }
            None => read(&folder.join("cpu.max"))?,
        };
        // No quota is written as `max` or `-1`.
        let mut numbers = both.split_whitespace().map(|word| word.parse::<u64>().ok());
        numbers.next()??.checked_div(numbers.next()??)
    };
    folders
        .flatten()
        .filter_map(quota_in)
        .min()?
        .try_into()
        .ok()
}

fn has(list: &str, item: &str) -> bool {
    list.split([',', ' ']).any(|found| found == item)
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
            Some(file.1.to_owned())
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
}
