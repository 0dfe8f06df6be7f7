//! In one item of a loop, spawns a `par_bridge` and gives up unless it starts in time.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// The default of one second could run out on a busy machine, with either core.
const PATIENCE: Duration = Duration::from_secs(10);

fn walk(root: &Path) -> Vec<PathBuf> {
    let pool = jwalk::Parallelism::RayonDefaultPool {
        busy_timeout: PATIENCE,
    };
    let entries = jwalk::WalkDir::new(root).sort(true).parallelism(pool);
    let relative = |path: PathBuf| path.strip_prefix(root).unwrap().to_owned();
    Vec::from_iter(
        entries
            .into_iter()
            .map(|entry| relative(entry.unwrap().path())),
    )
}

fn main() {
    let root = std::env::temp_dir().join(format!("corpus-jwalk-{}", std::process::id()));
    for leaf in 0..60 {
        std::fs::create_dir_all(root.join(format!("{}/{}/{leaf}", leaf % 3, leaf % 4))).unwrap();
    }
    corpus::run(|| [0, 31, 32, 47, 62, 63].map(|item| corpus::in_one_item(item, || walk(&root))));
    std::fs::remove_dir_all(root).unwrap();
}
