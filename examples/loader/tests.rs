//! Folders and files as people have them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use image::{ImageBuffer, ImageFormat, Luma, Rgb, Rgba};

use crate::folder::Listing;
use crate::picture::{load, NORMS, SIDE};

struct TemporaryFolder(PathBuf);

impl TemporaryFolder {
    fn new(name: &str) -> Self {
        // The folder's own name is that of a hidden one, which must not hide what is in it.
        let path = std::env::temp_dir().join(format!(".forkpool-{name}-{}", std::process::id()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    fn add(&self, name: impl AsRef<Path>) {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// The first pixel of a file, from 0 to 1.
fn first_pixel(file: &Path) -> [f32; 3] {
    let values = load(file, false).unwrap();
    [0, 1, 2].map(|channel| {
        values[channel * (SIDE * SIDE) as usize] * NORMS[channel].1 + NORMS[channel].0
    })
}

#[test]
fn sub_folders_are_classes_and_every_other_file_is_counted() {
    let folder = TemporaryFolder::new("classes");
    let pictures = [
        "cats/A.JPG",
        "cats/old/b.jpeg",
        "dogs é/c d.Png",
        "cover.png",
    ];
    let others = [
        "cats/._A.JPG",
        "__MACOSX/cats/A.JPG",
        ".cache/e.png",
        "cats/Thumbs.db",
        "dogs é/f.webp",
        "README",
    ];
    pictures
        .iter()
        .chain(&others)
        .for_each(|name| folder.add(name));
    folder.add(OsStr::from_bytes(b"dogs \xc3\xa9/\xff.jfif"));
    fs::create_dir(folder.0.join("birds.png")).unwrap();
    symlink(folder.0.join("cats/old"), folder.0.join("linked")).unwrap();
    symlink(&folder.0, folder.0.join("cats/up")).unwrap();
    symlink("nowhere", folder.0.join("cats/gone.jpg")).unwrap();

    let listing = Listing::of(&folder.0).unwrap();
    assert_eq!(
        listing.classes,
        ["birds.png", "cats", "dogs é", "linked", "."]
    );
    assert!(listing
        .pictures
        .iter()
        .map(|picture| picture.1)
        .eq([1, 1, 2, 2, 3, 4]));
    assert_eq!(
        listing.describe_passed_over(),
        r#"8 files passed over (1 ".db", 1 ".webp", 1 broken link, 1 circular link, 3 hidden, 1 without an extension)"#
    );
}

#[test]
fn sixteen_bit_files_keep_their_precision() {
    let folder = TemporaryFolder::new("depth");
    let file = folder.0.join("deep.png");
    let is_near = |(found, level): (f32, u16)| (found * 65535.0 - f32::from(level)).abs() < 0.1;
    ImageBuffer::from_pixel(100, 7, Luma([1001_u16]))
        .save(&file)
        .unwrap();
    assert!(first_pixel(&file).into_iter().zip([1001; 3]).all(is_near));
    ImageBuffer::from_pixel(1, 1, Rgba([3_u16, 300, 65534, 65535]))
        .save(&file)
        .unwrap();
    assert!(first_pixel(&file)
        .into_iter()
        .zip([3, 300, 65534])
        .all(is_near));
}

#[test]
fn the_content_and_not_the_extension_tells_the_format() {
    let folder = TemporaryFolder::new("formats");
    let picture = ImageBuffer::from_pixel(16, 16, Rgb([255_u8, 0, 0]));
    for (name, format) in [("a.jpg", ImageFormat::Png), ("b.png", ImageFormat::Jpeg)] {
        picture
            .save_with_format(folder.0.join(name), format)
            .unwrap();
        let [red, green, blue] = first_pixel(&folder.0.join(name));
        assert!(red > 0.98 && green < 0.02 && blue < 0.02);
    }
    folder.add("empty.jpg");
    assert!(load(&folder.0.join("empty.jpg"), false).is_err());
}

#[test]
fn a_jpeg_file_that_is_cut_short_is_an_error_and_one_with_a_trailer_is_not() {
    let folder = TemporaryFolder::new("cut");
    let file = folder.0.join("a.jpg");
    ImageBuffer::from_fn(64, 64, |x, y| Luma([(x * y) as u8]))
        .save(&file)
        .unwrap();
    let plain = fs::read(&file).unwrap();
    // A comment with an end marker in it stands for a thumbnail.
    let whole = [&plain[..2], &[0xff, 0xfe, 0, 4, 0xff, 0xd9], &plain[2..]].concat();
    fs::write(&file, [&whole[..], b"trailer"].concat()).unwrap();
    assert!(load(&file, false).is_ok());
    fs::write(&file, &whole[..whole.len() - 100]).unwrap();
    assert!(load(&file, false)
        .unwrap_err()
        .to_string()
        .contains("cut short"));
}
