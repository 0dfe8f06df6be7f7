//! Reading another library's thread-local storage.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

#[cfg(target_pointer_width = "32")]
use libc::{Elf32_Ehdr as FileHeader, Elf32_Phdr as ProgramHeader};
#[cfg(target_pointer_width = "64")]
use libc::{Elf64_Ehdr as FileHeader, Elf64_Phdr as ProgramHeader};

use crate::sys::library::Library;

/// Where each thread's block of one library's thread-local storage is.
pub(super) struct ThreadStorage {
    /// `__tls_get_addr`, which takes a module's number and an offset.
    locate: unsafe extern "C" fn(&[usize; 2]) -> *const usize,
    module: usize,
    words: usize,
}

impl ThreadStorage {
    /// `None` if the library has none, or where its place is not known.
    ///
    /// # Safety
    ///
    /// `code` points into `library`, which is never unloaded.
    pub(super) unsafe fn of(library: &Library, code: *const c_void) -> Option<Self> {
        const RTLD_DI_TLS_MODID: c_int = 9;
        extern "C" {
            fn dlinfo(handle: *mut c_void, request: c_int, answer: *mut c_void) -> c_int;
        }
        // On other processors `__tls_get_addr` adds a bias, or takes other arguments.
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return None;
        }
        // SAFETY: the caller keeps the library loaded.
        let headers = unsafe { program_headers(code) }?;
        let block = headers.iter().find(|it| it.p_type == libc::PT_TLS)?;
        // SAFETY: that is its type. It is looked up by name, since a static program lacks it.
        let locate = unsafe { library.function(c"__tls_get_addr") }?;
        let mut module = 0_usize;
        let answer = ptr::from_mut(&mut module).cast();
        // SAFETY: the handle is open, and this request writes one `size_t` or fails.
        unsafe { dlinfo(library.handle(), RTLD_DI_TLS_MODID, answer) };
        (module != 0).then_some(Self {
            locate,
            module,
            words: block.p_memsz as usize / size_of::<usize>(),
        })
    }

    /// How many words of this thread's block are not zero.
    pub(super) fn nonzero_words(&self) -> usize {
        // SAFETY: the module is loaded, and offset 0 is in its block.
        let start = unsafe { (self.locate)(&[self.module, 0]) };
        // SAFETY: the block has that many words, which the loader initialised. libgomp writes to
        // another thread's block only while that thread is parked in its pool.
        let word = |index| unsafe { start.add(index).read_unaligned() };
        (0..self.words).filter(|&index| word(index) != 0).count()
    }
}

/// # Safety
///
/// The library that `code` points into is never unloaded.
unsafe fn program_headers(code: *const c_void) -> Option<&'static [ProgramHeader]> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `info` is writable. On success its base is the library's first page, which starts
    // with the file header.
    unsafe {
        if libc::dladdr(code, info.as_mut_ptr()) == 0 {
            return None;
        }
        let base = info.assume_init().dli_fbase;
        let header = &*base.cast::<FileHeader>();
        // A tool such as patchelf may have moved the program headers out of that page.
        let (start, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
        let is_mapped = start + count * size_of::<ProgramHeader>() <= 4096;
        is_mapped.then(|| std::slice::from_raw_parts(base.byte_add(start).cast(), count))
    }
}
