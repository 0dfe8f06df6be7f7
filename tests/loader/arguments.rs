//! A large argument exists once.

use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, Loader};

use crate::datasets::*;
use crate::processes::{children, descriptors};
use crate::seccomp::refuse;
use crate::support::{in_child, isolated};

const MIB: usize = 1 << 20;

forkpool::dataset_fn! {
    /// A batch reads every page of the tables. It is their sum, and how many of them are shared.
    fn summing(tables: Vec<Array<u8>>, bytes: Vec<u8>) -> Result<Dataset<(usize, usize)>, DatasetError> {
        Ok(Dataset::in_batches(4, move |_| {
            let parts = tables.iter().map(|table| &table[..]).chain([&bytes[..]]);
            let shared = tables.iter().filter(|table| table.is_shared()).count();
            Ok((parts.map(sum).sum(), shared))
        }))
    }
}

fn sum(bytes: &[u8]) -> usize {
    let sampled = bytes.iter().step_by(4096).chain(bytes.last());
    sampled.map(|&byte| usize::from(byte)).sum()
}

fn table(size: usize) -> Array<u8> {
    let mut table = ArrayMut::zeroed(size);
    for (number, page) in table.chunks_mut(4096).enumerate() {
        page.fill(number as u8 | 1);
    }
    table.freeze()
}

fn loader(tables: &[Array<u8>], workers: usize) -> Loader<(usize, usize)> {
    let builder = Loader::builder(summing, &(tables.to_vec(), vec![]));
    builder
        .workers(workers)
        .persistent_workers(true)
        .build()
        .unwrap()
}

fn mib(pid: u32, file: &str, field: &str) -> usize {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let mut words = text.split_whitespace().skip_while(|&word| word != field);
    words.nth(1).unwrap().parse::<usize>().unwrap() >> 10
}

/// The memory of this process and its workers, but for that of files on disk.
fn total_mib() -> usize {
    let of = |pid| mib(pid, "smaps_rollup", "Pss_Anon:") + mib(pid, "smaps_rollup", "Pss_Shmem:");
    children()
        .into_iter()
        .chain([std::process::id()])
        .map(of)
        .sum()
}

isolated! {
    fn arrays_exist_once_for_the_caller_and_all_its_loaders_and_workers() {
        if crate::support::gvisor_lacks("figures of peak or shared memory") {
            return;
        }
        let tables = [table(48 * MIB + 5), table(40_000), table(16 * MIB), table(9)];
        let expected = tables.iter().map(|table| sum(table)).sum();
        let mut loaders = [loader(&tables, 4), loader(&tables, 2), loader(&tables, 0)];
        for (loader, shared) in loaders.iter_mut().zip([3, 3, 0]) {
            assert_eq!(all(loader.epoch(0)), [(expected, shared); 4]);
        }
        assert_eq!(tables.iter().map(|table| sum(table)).sum::<usize>(), expected);
        assert!((56..96).contains(&total_mib()), "{}", total_mib());
        assert!(mib(std::process::id(), "status", "VmHWM:") < 96);
    }

    fn any_other_argument_is_sent_from_one_buffer() {
        if crate::support::gvisor_lacks("figures of peak or shared memory") {
            return;
        }
        let argument = (vec![], vec![1; 32 * MIB]);
        let before = mib(std::process::id(), "status", "VmHWM:");
        let mut loader = Loader::builder(summing, &argument).workers(4).build().unwrap();
        for epoch in 0..2 {
            assert_eq!(all(loader.epoch(epoch)), [(sum(&argument.1), 0); 4]);
        }
        assert!(mib(std::process::id(), "status", "VmHWM:") < before + 48);
    }

    fn an_array_that_was_shared_can_be_written_without_harm_and_shared_again() {
        let before = descriptors(std::process::id());
        let table = table(MIB);
        let expected = sum(&table);
        drop(loader(std::slice::from_ref(&table), 1));
        let mut table = Some(table);
        in_child(|| table.take().unwrap().try_into_mut().unwrap().fill(0));
        let mut table = table.unwrap().try_into_mut().unwrap();
        assert_eq!((sum(&table), descriptors(std::process::id())), (expected, before));
        table[0] += 1;
        assert_eq!(all(loader(&[table.freeze()], 1).epoch(0))[0], (expected + 1, 1));
    }

    fn a_batch_of_one_loader_can_be_the_argument_of_another() {
        let mut first = Loader::builder(bytes, &()).workers(1).build().unwrap();
        let tables = all(first.epoch(0));
        assert_eq!(all(loader(&tables, 1).epoch(0))[0], (sum(&table(MIB)), 1));
    }

    fn without_memory_files_an_argument_is_copied() {
        refuse(libc::SYS_memfd_create, None, libc::ENOSYS);
        let table = table(MIB);
        let builder = Loader::builder(summing, &(vec![table.clone()], vec![1; MIB])).workers(2);
        assert_eq!(all(builder.build().unwrap().epoch(0)), [(sum(&table) + 257, 0); 4]);
    }
}

forkpool::dataset_fn! {
    fn bytes() -> Result<Dataset<Array<u8>>, DatasetError> {
        Ok(Dataset::in_batches(1, |_| Ok(table(MIB))))
    }
}
