//! The limits that the system sets on a process.

/// Sets a soft limit, and returns the one that it replaces.
pub fn set_limit(resource: u32, value: libc::rlim_t) -> libc::rlim_t {
    // SAFETY: all zeroes is a valid limit, and it is valid for the write and the read.
    unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        assert_eq!(libc::getrlimit(resource as _, &mut limit), 0);
        let old = std::mem::replace(&mut limit.rlim_cur, value);
        assert_eq!(libc::setrlimit(resource as _, &limit), 0);
        old
    }
}

/// The bytes that count against `RLIMIT_AS`.
pub fn address_space_in_use() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: usize = pages.split(' ').next().unwrap().parse().unwrap();
    // SAFETY: `sysconf` takes no pointers.
    pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize
}
