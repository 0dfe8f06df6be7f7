//! The loaded ELF file, program or shared library, that holds a given address.

use std::ffi::{c_int, c_void};

#[cfg(target_pointer_width = "32")]
type Segment = libc::Elf32_Phdr;
#[cfg(target_pointer_width = "64")]
type Segment = libc::Elf64_Phdr;

/// A file that is mapped into this process.
#[derive(Clone, Copy)]
pub(crate) struct Image {
    /// What to add to an address in the file to get the address in memory.
    base: usize,
    segments: &'static [Segment],
    is_program: bool,
}

impl Image {
    /// The file that holds `item`, which stays mapped for as long as `item` does.
    ///
    /// This takes the dynamic loader's lock, so call it from a constructor, not after a fork.
    pub(crate) fn containing<T>(item: &'static T) -> Option<Self> {
        struct Search {
            address: usize,
            is_first: bool,
            found: Option<Image>,
        }

        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a valid description, and `data` is our `Search`. The
            // segment table is kept only for the file that holds the `'static` item.
            let (info, search) = unsafe { (&*info, &mut *data.cast::<Search>()) };
            // The first file visited is the program.
            let is_program = std::mem::take(&mut search.is_first);
            if info.dlpi_phdr.is_null() {
                return 0;
            }
            // SAFETY: as above.
            let segments =
                unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            let image = Image {
                base: info.dlpi_addr as usize,
                segments,
                is_program,
            };
            let offset = image.offset_of(search.address);
            let holds = |segment: &Segment| {
                offset.wrapping_sub(segment.p_vaddr as usize) < segment.p_memsz as usize
            };
            search.found = image.of_type(libc::PT_LOAD).any(holds).then_some(image);
            search.found.is_some().into()
        }

        let address = std::ptr::from_ref(item) as usize;
        let mut search = Search {
            address,
            is_first: true,
            found: None,
        };
        // SAFETY: `visit` gets the `Search` that it expects, and does not unwind.
        unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::from_mut(&mut search).cast()) };
        search.found
    }

    /// Whether this is the main program, and not a shared library.
    pub(crate) fn is_program(self) -> bool {
        self.is_program
    }

    /// Where `address` lies in the file: the same in every process that maps it.
    pub(crate) fn offset_of(self, address: usize) -> usize {
        address.wrapping_sub(self.base)
    }

    /// The hash of the file's contents that the linker left in a GNU build-id note.
    pub(crate) fn build_id(self) -> Option<&'static [u8]> {
        const NT_GNU_BUILD_ID: usize = 3;
        self.of_type(libc::PT_NOTE).find_map(|segment| {
            let align = |size: usize| size.next_multiple_of((segment.p_align as usize).max(4));
            let mut notes = self.contents(segment)?;
            loop {
                let word =
                    |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
                let (name_end, size, kind) = (12 + word(0)?, word(4)?, word(8)?);
                let start = align(name_end);
                if kind == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
                    return notes.get(start..start + size);
                }
                notes = notes.get(align(start + size)..)?;
            }
        })
    }

    /// The file's code and constants.
    pub(crate) fn read_only_parts(self) -> impl Iterator<Item = &'static [u8]> {
        self.of_type(libc::PT_LOAD)
            .filter_map(move |segment| self.contents(segment))
    }

    fn of_type(self, kind: u32) -> impl Iterator<Item = &'static Segment> {
        self.segments
            .iter()
            .filter(move |segment| segment.p_type == kind)
    }

    /// The bytes of `segment`, if they are mapped, readable and constant.
    fn contents(self, segment: &Segment) -> Option<&'static [u8]> {
        let is_mapped = self.of_type(libc::PT_LOAD).any(|load| {
            load.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
                && load.p_vaddr <= segment.p_vaddr
                && segment.p_vaddr + segment.p_filesz <= load.p_vaddr + load.p_filesz
        });
        let start = self.base.wrapping_add(segment.p_vaddr as usize) as *const u8;
        // SAFETY: the range lies in a read-only mapping of the file, which stays loaded.
        is_mapped.then(|| unsafe { std::slice::from_raw_parts(start, segment.p_filesz as usize) })
    }
}
