//! `par_map` and `join` inside a query, which attaches its database to the thread.

use salsa::{Database, DatabaseImpl, Setter};

#[salsa::input]
struct File {
    length: u64,
}

#[salsa::input]
struct Project {
    files: Vec<File>,
}

#[salsa::tracked]
fn checksum(db: &dyn Database, file: File) -> u64 {
    let numbers = corpus::numbers(file.length(db));
    numbers.into_iter().fold(0, u64::wrapping_add)
}

#[salsa::tracked]
fn checksums(db: &dyn Database, project: Project) -> Vec<(u64, u64)> {
    let files = project.files(db);
    let first = files[0];
    salsa::par_map(db, files, |db, file| {
        salsa::join(
            db,
            |db| checksum(db, file),
            |db| file.length(db) + first.length(db),
        )
    })
}

fn main() {
    corpus::run(|| {
        let mut db = DatabaseImpl::new();
        let files = Vec::from_iter((0..200).map(|index| File::new(&db, 10 * index)));
        let project = Project::new(&db, files.clone());
        let before = checksums(&db, project);
        files[7].set_length(&mut db).to(5);
        (before, checksums(&db, project))
    });
}
