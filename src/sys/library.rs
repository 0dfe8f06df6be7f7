//! Shared libraries: keeping this code mapped while threads may run it, and finding others' code.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Relaxed: it publishes nothing, and pinning twice is harmless.
static PINNED: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn is_library_pinned() -> bool {
    cfg!(miri) || PINNED.load(Relaxed)
}

/// Makes `dlclose` leave in place the shared library, if any, that holds this crate.
pub(crate) fn pin_library() {
    if is_library_pinned() {
        return;
    }
    if !is_in_executable() {
        let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: `info` is writable. On success it names a loaded object, and with `RTLD_NOLOAD`
        // `dlopen` runs no code of it.
        unsafe {
            if libc::dladdr(pin_library as *const libc::c_void, info.as_mut_ptr()) != 0 {
                let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
                libc::dlopen(info.assume_init().dli_fname, flags);
            }
        }
    }
    PINNED.store(true, Relaxed);
}

/// Whether this code is known to be part of the main program, and not of a shared library. It takes
/// no lock.
#[cfg(target_os = "linux")]
pub(super) fn is_in_executable() -> bool {
    #[cfg(target_pointer_width = "32")]
    use libc::Elf32_Phdr as Header;
    #[cfg(target_pointer_width = "64")]
    use libc::Elf64_Phdr as Header;

    // Such a program may have no header that tells where it is loaded.
    if cfg!(target_feature = "crt-static") {
        return true;
    }
    // SAFETY: `getauxval` takes no pointers.
    let [first, count] = [libc::AT_PHDR, libc::AT_PHNUM].map(|key| unsafe { libc::getauxval(key) });
    if first == 0 {
        return false;
    }
    // SAFETY: the kernel says that the program's headers are mapped there, and they never change.
    let headers = unsafe { std::slice::from_raw_parts(first as *const Header, count as usize) };
    let Some(table) = headers.iter().find(|header| header.p_type == libc::PT_PHDR) else {
        return false;
    };
    let load_address = (first as usize).wrapping_sub(table.p_vaddr as usize);
    let here = (is_in_executable as *const () as usize).wrapping_sub(load_address);
    headers.iter().any(|header| {
        header.p_type == libc::PT_LOAD
            && here.wrapping_sub(header.p_vaddr as usize) < header.p_memsz as usize
    })
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_in_executable() -> bool {
    false
}

/// The paths of the mapped files whose names start with one of `prefixes`.
///
/// `dl_iterate_phdr` would be quicker, but it takes a lock that the C library does not reset in a
/// forked child. A child could inherit it held, from the host or from this very search.
#[cfg(target_os = "linux")]
pub(crate) fn mapped_files(prefixes: &[&str]) -> std::io::Result<Vec<std::ffi::CString>> {
    use std::fs::read;

    // Under `self` the list is empty once the main thread has ended. Some sandboxes have only that.
    let maps = read("/proc/thread-self/maps").or_else(|_| read("/proc/self/maps"))?;
    let mut paths: Vec<_> = (maps.split(|&byte| byte == b'\n'))
        // The path is the last field, and no earlier one has a slash.
        .filter_map(|line| Some(&line[line.iter().position(|&byte| byte == b'/')?..]))
        .map(|path| path.strip_suffix(b" (deleted)").unwrap_or(path))
        .filter(|path| (prefixes.iter()).any(|it| file_name(path).starts_with(it.as_bytes())))
        .filter_map(|path| std::ffi::CString::new(path).ok())
        .collect();
    paths.dedup();
    Ok(paths)
}

/// The KiB of shared libraries' code that are mapped, which changes when one is loaded. Some
/// sandboxes do not tell. It does not allocate.
#[cfg(target_os = "linux")]
pub(crate) fn mapped_code_size() -> Option<usize> {
    use std::io::Read;

    let mut status = [0; 2048];
    let mut file = std::fs::File::open("/proc/thread-self/status").ok()?;
    let len = file.read(&mut status).ok()?;
    let mut lines = status[..len].split(|&byte| byte == b'\n');
    let size = lines.find_map(|line| line.strip_prefix(b"VmLib:")?.strip_suffix(b" kB"))?;
    let size = std::str::from_utf8(size).ok()?.trim_start();
    size.parse().ok().filter(|&size| size != 0)
}

#[cfg(target_os = "linux")]
pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// A shared library that something else has loaded. It stays loaded until this is dropped.
#[cfg(target_os = "linux")]
pub(crate) struct Library(std::ptr::NonNull<libc::c_void>);

#[cfg(target_os = "linux")]
impl Library {
    /// The library at `path`, if it is loaded. This takes the dynamic loader's lock.
    pub(crate) fn if_loaded(path: &std::ffi::CStr) -> Option<Self> {
        // SAFETY: `path` is a C string, and with `RTLD_NOLOAD` no code of the library runs.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        std::ptr::NonNull::new(handle).map(Self)
    }

    /// Whether the library, or one that it needs, defines this symbol.
    pub(crate) fn has(&self, name: &std::ffi::CStr) -> bool {
        // SAFETY: any address is a valid raw pointer.
        unsafe { self.function::<*const libc::c_void>(name) }.is_some()
    }

    /// The number by which `__tls_get_addr` knows the library, if it has thread-local storage.
    pub(crate) fn thread_storage_module(&self) -> Option<usize> {
        const RTLD_DI_TLS_MODID: libc::c_int = 9;
        extern "C" {
            fn dlinfo(
                handle: *mut libc::c_void,
                request: libc::c_int,
                answer: *mut libc::c_void,
            ) -> libc::c_int;
        }
        let mut module = 0_usize;
        let answer = std::ptr::from_mut(&mut module).cast();
        // SAFETY: the handle is open, and this request writes one `size_t` or fails.
        unsafe { dlinfo(self.0.as_ptr(), RTLD_DI_TLS_MODID, answer) };
        (module != 0).then_some(module)
    }

    /// The library's function of this name.
    ///
    /// # Safety
    ///
    /// `F` must be that function's pointer type, and the result must not outlive the library.
    pub(crate) unsafe fn function<F: Copy>(&self, name: &std::ffi::CStr) -> Option<F> {
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe {
            let address = libc::dlsym(self.0.as_ptr(), name.as_ptr());
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }
}

#[cfg(target_os = "linux")]
impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}
