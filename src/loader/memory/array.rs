//! Typed arrays, wherever their bytes lie.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::Pod;

use super::arena::{FrozenSegment, SegmentMut, SMALLEST};
use super::argument::ArgumentArray;
use super::heap::{Heap, ALIGNMENT};
use super::import::{ImportedSegment, ImportedSegmentMut};
use crate::process::{Codec, Decoder, Encoder, MessageAttachment, MessageError};

/// The bytes in `len` items, if a slice can be so long.
fn size_of_items<T>(len: usize) -> Option<usize> {
    const {
        assert!(size_of::<T>() > 0, "an array's items must have a size");
        assert!(
            align_of::<T>() <= ALIGNMENT,
            "an array is aligned to only 64 bytes"
        );
    }
    (len.checked_mul(size_of::<T>())).filter(|&size| isize::try_from(size).is_ok())
}

/// An array of plain data that is being filled. It derefs to a slice, aligned to 64 bytes.
///
/// In a loader's worker, one of 32 KiB or more lies in shared memory. So may one from
/// [`Array::into_mut`]. Any other is on the heap.
///
/// ```
/// use forkpool::loader::{Array, ArrayMut};
///
/// let mut labels = ArrayMut::<u32>::zeroed(3);
/// labels[1] = 7;
/// let labels: Array<u32> = labels.freeze();
/// assert_eq!(labels[..], [0, 7, 0]);
/// ```
///
/// It cannot be part of a batch until it is frozen, so a worker cannot write what it has sent:
///
/// ```compile_fail,E0277
/// use forkpool::loader::{ArrayMut, Dataset, DatasetError};
///
/// forkpool::dataset_fn! {
///     fn thawed() -> Result<Dataset<ArrayMut<u8>>, DatasetError> {
///         Ok(Dataset::in_batches(1, |_| Ok(ArrayMut::zeroed(1))))
///     }
/// }
/// ```
pub struct ArrayMut<T> {
    memory: StorageMut,
    size: usize,
    items: PhantomData<T>,
}

enum StorageMut {
    Heap(Heap),
    /// In the worker that makes it.
    Shared(SegmentMut),
    /// In that worker's parent.
    Imported(ImportedSegmentMut),
}

impl<T: Pod> ArrayMut<T> {
    /// `len` items, all of whose bytes are zero.
    ///
    /// # Panics
    ///
    /// If they take more than `isize::MAX` bytes.
    #[must_use]
    pub fn zeroed(len: usize) -> Self {
        let mut array = Self::for_overwrite(len);
        if matches!(&array.memory, StorageMut::Shared(segment) if !segment.is_new) {
            bytemuck::fill_zeroes(&mut array);
        }
        array
    }

    /// `len` items that hold zeros, or what an earlier array of this worker left there. It saves a
    /// pass over an array all of which you will write.
    ///
    /// # Panics
    ///
    /// If they take more than `isize::MAX` bytes.
    #[must_use]
    pub fn for_overwrite(len: usize) -> Self {
        let size = size_of_items::<T>(len).expect("the array is too large");
        let on_heap = || StorageMut::Heap(Heap::shareable(size));
        Self {
            memory: SegmentMut::allocate(size).map_or_else(on_heap, StorageMut::Shared),
            size,
            items: PhantomData,
        }
    }

    /// Keeps the first `len` items.
    pub(in crate::loader) fn truncate(&mut self, len: usize) {
        self.size = self.size.min(len * size_of::<T>());
    }

    /// Ends the writing, with no copy.
    #[must_use]
    pub fn freeze(self) -> Array<T> {
        let memory = match self.memory {
            StorageMut::Heap(heap) => Storage::Heap(Arc::new(heap)),
            StorageMut::Shared(segment) => match segment.freeze(self.size) {
                Ok(segment) => Storage::Own(Arc::new(segment)),
                Err(copy) => Storage::Heap(Arc::new(copy)),
            },
            StorageMut::Imported(segment) => Storage::Imported(Arc::new(segment.freeze())),
        };
        Array {
            memory,
            size: self.size,
            items: PhantomData,
        }
    }
}

impl<T: Pod> Deref for ArrayMut<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let bytes = match &self.memory {
            StorageMut::Heap(heap) => heap.bytes(),
            StorageMut::Shared(segment) => segment.bytes(),
            StorageMut::Imported(segment) => segment.bytes(),
        };
        bytemuck::cast_slice(&bytes[..self.size])
    }
}

impl<T: Pod> DerefMut for ArrayMut<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        if matches!(&self.memory, StorageMut::Imported(segment) if segment.saw_fork()) {
            self.memory = StorageMut::Heap(Heap::copy_of(bytemuck::cast_slice(self)));
        }
        let bytes = match &mut self.memory {
            StorageMut::Heap(heap) => heap.bytes_mut(),
            StorageMut::Shared(segment) => segment.bytes_mut(),
            StorageMut::Imported(segment) => segment.bytes_mut(),
        };
        bytemuck::cast_slice_mut(&mut bytes[..self.size])
    }
}

impl<T: Pod> AsMut<[T]> for ArrayMut<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

/// An array of plain data in a batch. It derefs to a slice, aligned to 64 bytes.
///
/// A large one reaches the consumer in shared memory, with no copy. It stays as it is for as long
/// as you keep it, on any thread, whatever becomes of the worker and the loader. A clone shares the
/// memory. Make one with [`ArrayMut`], or copy a slice.
///
/// Its memory may be mapped read-only, so a write through its pointer, as by numpy or torch, raises
/// `SIGSEGV`. To write, turn it [`into_mut`](Self::into_mut).
///
/// An array in a batch holds no descriptor. If there is no memory for its small reference count, Rust
/// aborts.
#[derive(Clone)]
pub struct Array<T> {
    memory: Storage,
    size: usize,
    items: PhantomData<T>,
}

#[derive(Clone)]
enum Storage {
    Heap(Arc<Heap>),
    /// In the worker that made it.
    Own(Arc<FrozenSegment>),
    /// In that worker's parent.
    Imported(Arc<ImportedSegment>),
    /// In a worker that got it in its dataset's argument.
    Argument(Arc<ArgumentArray>),
}

impl Storage {
    /// The storage that an attachment holds, unless it is something else.
    fn attached(attachment: MessageAttachment) -> Option<Self> {
        (attachment.downcast().map(Self::Imported))
            .or_else(|other| other.downcast().map(Self::Heap))
            .or_else(|other| other.downcast().map(Self::Argument))
            .ok()
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(heap) => heap.bytes(),
            Self::Own(segment) => segment.bytes(),
            Self::Imported(segment) => segment.bytes(),
            Self::Argument(array) => array.bytes(),
        }
    }
}

impl<T> Array<T> {
    /// Whether it lies in shared memory, and not on the heap.
    pub fn is_shared(&self) -> bool {
        !matches!(self.memory, Storage::Heap(_))
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.memory.bytes()[..self.size]
    }
}

impl<T: Pod> Array<T> {
    /// Makes it writable: in place if this is its only owner, and otherwise in a copy.
    ///
    /// ```
    /// use forkpool::loader::Array;
    ///
    /// let mut pixels = Array::from(&[0.5_f32, 1.0][..]).into_mut();
    /// pixels.iter_mut().for_each(|x| *x -= 0.5);
    /// assert_eq!(pixels[..], [0.0, 0.5]);
    /// ```
    ///
    /// After a `fork()`, each process makes its own copy when it next borrows the array mutably. A
    /// slice or pointer from before the fork still leads to memory that the two may share.
    #[must_use]
    pub fn into_mut(self) -> ArrayMut<T> {
        self.try_into_mut().unwrap_or_else(|array| {
            let mut copy = ArrayMut::for_overwrite(array.len());
            copy.copy_from_slice(&array);
            copy
        })
    }

    /// Like [`into_mut`](Self::into_mut), but never copies.
    ///
    /// # Errors
    ///
    /// The array itself, if it has a clone, here or in its worker; if it is
    /// [sealed](super::SharedMemory::Sealed); if it was in shared memory across a fork; or if it is
    /// in shared memory and this is a worker.
    pub fn try_into_mut(self) -> Result<ArrayMut<T>, Self> {
        let Self { size, items, .. } = self;
        let thawed = match self.memory {
            Storage::Heap(heap) => (Arc::try_unwrap(heap))
                .map(|heap| StorageMut::Heap(heap.detached()))
                .map_err(Storage::Heap),
            Storage::Imported(segment) => (ImportedSegmentMut::new(segment))
                .map(StorageMut::Imported)
                .map_err(Storage::Imported),
            other => Err(other),
        };
        match thawed {
            Ok(memory) => Ok(ArrayMut {
                memory,
                size,
                items,
            }),
            Err(memory) => Err(Self {
                memory,
                size,
                items,
            }),
        }
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(self.bytes())
    }
}

impl<T: Pod> From<&[T]> for Array<T> {
    fn from(items: &[T]) -> Self {
        let mut array = ArrayMut::for_overwrite(items.len());
        array.copy_from_slice(items);
        array.freeze()
    }
}

impl<T: Pod> From<ArrayMut<T>> for Array<T> {
    fn from(array: ArrayMut<T>) -> Self {
        array.freeze()
    }
}

impl<'a, T: Pod> IntoIterator for &'a Array<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

macro_rules! like_a_slice {
    ($($array:ident)*) => {$(
        impl<T: Pod> AsRef<[T]> for $array<T> {
            fn as_ref(&self) -> &[T] {
                self
            }
        }

        impl<T: Pod + PartialEq> PartialEq for $array<T> {
            fn eq(&self, other: &Self) -> bool {
                **self == **other
            }
        }

        impl<T: Pod + Eq> Eq for $array<T> {}

        impl<T: Pod + fmt::Debug> fmt::Debug for $array<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}
like_a_slice!(Array ArrayMut);

/// The length, and then the number of an attachment or else the bytes.
impl<T: Pod> Codec for Array<T> {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        encoder.put_u64(self.len() as u64);
        let attachment: Option<MessageAttachment> = match &self.memory {
            Storage::Own(segment) if !encoder.attaches_every_array => Some(segment.clone()),
            _ if !encoder.attaches_every_array || self.size < SMALLEST => None,
            Storage::Heap(heap) => Some(heap.clone()),
            _ => Some(Arc::new(Heap::copy_of(self.bytes()))),
        };
        if let (Some(attachment), Some(attachments)) = (attachment, &mut encoder.attachments) {
            let number = attachments.len();
            attachments.push(attachment);
            encoder.put(&true)?;
            encoder.copy(&number.to_ne_bytes());
        } else {
            encoder.put(&false)?;
            encoder.borrow(self.bytes());
        }
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        let outside = || MessageError::malformed("an array lies outside its memory");
        let (len, attachment): (u64, Option<usize>) = decoder.get()?;
        let size = (usize::try_from(len).ok().and_then(size_of_items::<T>)).ok_or_else(outside)?;
        let memory = match attachment {
            None => Storage::Heap(Arc::new(Heap::aligning(decoder.take_vec(size)?)?)),
            Some(number) => (decoder.attachments.get(number).cloned())
                .and_then(Storage::attached)
                .filter(|memory| size <= memory.bytes().len())
                .ok_or_else(outside)?,
        };
        Ok(Self {
            memory,
            size,
            items: PhantomData,
        })
    }
}
