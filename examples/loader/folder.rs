//! Finding a folder's pictures and classes, and drawing a folder for those who have none.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use forkpool::loader::DatasetError;
use image::{Rgb, RgbImage};
use walkdir::WalkDir;

const EXTENSIONS: [&str; 5] = ["jpg", "jpeg", "jpe", "jfif", "png"];
/// The class of the pictures that lie in no sub-folder.
const LOOSE: &str = ".";

#[derive(Debug, Default)]
pub struct Listing {
    /// The sub-folders in the order of their names, and last [`LOOSE`] if it has any picture.
    pub classes: Vec<OsString>,
    /// Each picture, and the number of its class. Every rank finds the same order.
    pub pictures: Vec<(PathBuf, u32)>,
    /// How many files of each other kind there are.
    pub passed_over: BTreeMap<String, usize>,
}

impl Listing {
    /// A picture at any depth below a sub-folder is of that sub-folder's class. Links are followed.
    pub fn of(folder: &Path) -> Result<Self, DatasetError> {
        fs::read_dir(folder).map_err(|error| format!("cannot list {folder:?}: {error}"))?;
        let (mut listing, mut loose) = (Self::default(), Vec::new());
        for entry in WalkDir::new(folder)
            .min_depth(1)
            .follow_links(true)
            .sort_by_file_name()
        {
            let (path, depth) = match &entry {
                Ok(entry) => (entry.path(), entry.depth()),
                Err(error) => (error.path().unwrap_or(folder), error.depth()),
            };
            let is_hidden = path.strip_prefix(folder)?.iter().any(is_hidden);
            let extension = path.extension().map(OsStr::to_ascii_lowercase);
            let kind = match (&entry, extension) {
                (Ok(entry), _) if entry.file_type().is_dir() => {
                    if depth == 1 && !is_hidden {
                        listing.classes.push(entry.file_name().into());
                    }
                    continue;
                }
                _ if is_hidden => "hidden".into(),
                (Err(error), _) if error.loop_ancestor().is_some() => "circular link".into(),
                (Err(_), _) if path.is_symlink() && !path.exists() => "broken link".into(),
                // Passing over a folder could lose a whole class.
                (Err(error), _) => return Err(format!("cannot list: {error}").into()),
                (Ok(entry), _) if !entry.file_type().is_file() => "not a regular file".into(),
                (_, None) => "without an extension".into(),
                (_, Some(extension)) if !EXTENSIONS.iter().any(|&known| extension == known) => {
                    format!("{:?}", format!(".{}", extension.to_string_lossy()))
                }
                _ => {
                    match depth {
                        1 => loose.push(path.to_owned()),
                        _ => listing.add(path.to_owned()),
                    }
                    continue;
                }
            };
            *listing.passed_over.entry(kind).or_default() += 1;
        }
        if !loose.is_empty() {
            listing.classes.push(LOOSE.into());
            loose.into_iter().for_each(|path| listing.add(path));
        }
        Ok(listing)
    }

    /// Adds a picture to the latest class.
    fn add(&mut self, path: PathBuf) {
        self.pictures.push((path, self.classes.len() as u32 - 1));
    }

    /// Such as `3 files passed over (2 ".txt", 1 hidden)`.
    pub fn describe_passed_over(&self) -> String {
        let kinds = self.passed_over.iter();
        let kinds: Vec<_> = kinds
            .map(|(kind, count)| format!("{count} {kind}"))
            .collect();
        match self.passed_over.values().sum::<usize>() {
            0 => "0 files passed over".into(),
            1 => format!("1 file passed over ({})", kinds[0]),
            total => format!("{total} files passed over ({})", kinds.join(", ")),
        }
    }
}

/// Whether a name is one that tools add, such as macOS's `._cat.jpg` or Jupyter's checkpoints.
fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}

/// Fills a folder, which goes when the program ends.
pub fn draw() -> Result<PathBuf, DatasetError> {
    let folder = std::env::temp_dir().join(format!("forkpool-pictures-{}", std::process::id()));
    fs::create_dir(&folder).map_err(|error| format!("cannot make {folder:?}: {error}"))?;
    let doomed = folder.clone();
    let remove = move || drop(fs::remove_dir_all(doomed));
    forkpool::cleanup::register(remove, &[libc::SIGINT, libc::SIGTERM])?;
    for (channel, class) in ["red", "green", "blue"].into_iter().enumerate() {
        fs::create_dir(folder.join(class))?;
        for number in 0..80 {
            let picture = RgbImage::from_fn(96 + number, 128, |x, y| {
                let mut colour = [(x ^ y) as u8 / 2; 3];
                colour[channel] = 128 + y as u8;
                Rgb(colour)
            });
            let extension = if number % 2 == 0 { "jpg" } else { "png" };
            picture.save(folder.join(format!("{class}/{number:02}.{extension}")))?;
        }
    }
    Ok(folder)
}
