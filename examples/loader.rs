//! Decodes and normalises the PNG files of a folder in worker processes.
//!
//! Usage: `cargo run --release --features loader --example loader -- --epochs N --workers W [FOLDER]`
//!
//! With no folder it draws some pictures of its own. It exits with 1 if a file cannot be read.

use std::process::ExitCode;

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("the loader needs Linux");
    ExitCode::FAILURE
}

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    match program::Arguments::parse(std::env::args_os().skip(1)) {
        Ok(Some(arguments)) => program::run(arguments).unwrap_or_else(|error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }),
        Ok(None) => {
            println!("{}", program::USAGE);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}\n{}", program::USAGE);
            ExitCode::from(2)
        }
    }
}

#[cfg(target_os = "linux")]
mod program {
    use std::collections::BTreeSet;
    use std::ffi::OsString;
    use std::fs::{self, File};
    use std::io::{self, BufWriter, IsTerminal, Write};
    use std::path::{Path, PathBuf};
    use std::process::ExitCode;
    use std::time::{Duration, Instant};

    use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, Loader};

    pub const USAGE: &str = "usage: loader [--epochs N] [--workers W] [FOLDER]";

    /// Every picture is scaled to this many pixels a side.
    const SIDE: usize = 64;
    const VALUES: usize = 3 * SIDE * SIDE;
    /// The mean and deviation of each channel, as is usual for ImageNet.
    const NORMS: [(f32, f32); 3] = [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)];
    const MAX_PIXELS: u64 = 1 << 28;

    /// The pictures, channel first; how many there are; and a complaint about each other file.
    type Batch = (Array<f32>, usize, Vec<String>);

    forkpool::dataset_fn! {
        fn pictures(files: Vec<PathBuf>) -> Result<Dataset<Batch>, DatasetError> {
            Ok(Dataset::in_batches(files.len(), move |keys| {
                let mut pixels = ArrayMut::for_overwrite(keys.len() * VALUES);
                let (mut count, mut complaints) = (0, Vec::new());
                for key in keys {
                    let (file, flip) = (&files[key.index()], key.seed() % 2 == 1);
                    // Returning the error would cost the batch its other pictures.
                    match decode(file, flip, &mut pixels[count * VALUES..][..VALUES]) {
                        Ok(()) => count += 1,
                        Err(error) => complaints.push(format!("cannot read {file:?}: {error}")),
                    }
                }
                Ok((pixels.freeze(), count, complaints))
            }))
        }
    }

    /// Decodes, scales, perhaps mirrors, and normalises one picture.
    fn decode(file: &Path, flip: bool, out: &mut [f32]) -> Result<(), DatasetError> {
        if !fs::metadata(file)?.is_file() {
            return Err("it is not a regular file".into());
        }
        let mut decoder = png::Decoder::new(File::open(file)?);
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let mut reader = decoder.read_info()?;
        let (width, height) = reader.info().size();
        if u64::from(width) * u64::from(height) > MAX_PIXELS {
            return Err(format!("{width} × {height} is over {MAX_PIXELS} pixels").into());
        }
        let mut bytes = vec![0; reader.output_buffer_size()];
        let frame = reader.next_frame(&mut bytes)?;
        let step = frame.color_type.samples();
        let nearest =
            |place: usize, size: u32| (place as u64 * u64::from(size) / SIDE as u64) as usize;
        for (row, values) in out.chunks_mut(SIDE).enumerate() {
            let (channel, y) = (row / SIDE, nearest(row % SIDE, frame.height));
            let (mean, deviation) = NORMS[channel];
            // A grey picture has one colour, and alpha comes last.
            let line = &bytes[y * frame.line_size + if step < 3 { 0 } else { channel }..];
            for (x, value) in values.iter_mut().enumerate() {
                let x = nearest(if flip { SIDE - 1 - x } else { x }, frame.width);
                *value = (f32::from(line[x * step]) / 255.0 - mean) / deviation;
            }
        }
        Ok(())
    }

    pub fn run(arguments: Arguments) -> Result<ExitCode, DatasetError> {
        let folder = arguments.folder.map_or_else(draw_pictures, Ok)?;
        let files = list(&folder).map_err(|error| format!("cannot list {folder:?}: {error}"))?;
        if files.is_empty() {
            return Err(format!("there is no PNG file in {folder:?}").into());
        }
        let mut loader = Loader::builder(pictures, &files)
            .batch_size(32)
            .shuffle(true)
            .workers(arguments.workers)
            .persistent_workers(true)
            .timeout(Duration::from_secs(600))
            .build()?;
        let batches = loader.batch_count().unwrap_or(0);
        let mut out = io::stdout().lock();
        // On a terminal, the count of batches is written over and over.
        let clear = if out.is_terminal() { "\r\x1b[K" } else { "" };
        writeln!(out, "{} files, {} workers", files.len(), arguments.workers)?;

        let mut unreadable = BTreeSet::new();
        for epoch in 0..arguments.epochs {
            let name = format!("epoch {}/{}", epoch + 1, arguments.epochs);
            let (started, mut seen, mut sum) = (Instant::now(), 0, 0.0);
            for (number, batch) in loader.epoch(epoch).enumerate() {
                let (pixels, count, complaints) = batch?;
                seen += count;
                sum += pixels[..count * VALUES]
                    .iter()
                    .map(|&x| f64::from(x))
                    .sum::<f64>();
                write!(out, "{clear}").and(out.flush())?;
                for complaint in complaints {
                    if unreadable.insert(complaint.clone()) {
                        eprintln!("{complaint}");
                    }
                }
                if !clear.is_empty() {
                    write!(out, "{name}: batch {}/{batches}", number + 1).and(out.flush())?;
                }
            }
            let mean = sum / (seen * VALUES).max(1) as f64;
            let rate = seen as f64 / started.elapsed().as_secs_f64();
            writeln!(
                out,
                "{clear}{name}: {seen} pictures, mean {mean:.4}, {rate:.0} a second"
            )?;
        }
        Ok(ExitCode::from(u8::from(!unreadable.is_empty())))
    }

    /// The PNG files of a folder, in order. Hidden ones, such as macOS adds, are left out.
    fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let is_hidden = path
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
            let is_png = path
                .extension()
                .is_some_and(|kind| kind.eq_ignore_ascii_case("png"));
            if is_png && !is_hidden && !path.is_dir() {
                files.push(path);
            }
        }
        files.sort();
        Ok(files)
    }

    /// Fills a folder, which goes when the program ends.
    fn draw_pictures() -> Result<PathBuf, DatasetError> {
        let folder = std::env::temp_dir().join(format!("forkpool-pictures-{}", std::process::id()));
        fs::create_dir(&folder).map_err(|error| format!("cannot make {folder:?}: {error}"))?;
        let doomed = folder.clone();
        let remove = move || drop(fs::remove_dir_all(doomed));
        forkpool::cleanup::register(remove, &[libc::SIGINT, libc::SIGTERM])?;
        for number in 0..256 {
            let (width, height) = (96 + number % 64, 128);
            let file = File::create(folder.join(format!("{number:03}.png")))?;
            let mut encoder = png::Encoder::new(BufWriter::new(file), width, height);
            encoder.set_color(png::ColorType::Rgb);
            let colour = |x: u32, y: u32| [x * 2, y * 2, (x ^ y) + number].map(|value| value as u8);
            let bytes: Vec<u8> = (0..width * height)
                .flat_map(|i| colour(i % width, i / width))
                .collect();
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&bytes)?;
            writer.finish()?;
        }
        Ok(folder)
    }

    pub struct Arguments {
        epochs: u64,
        workers: usize,
        folder: Option<PathBuf>,
    }

    impl Arguments {
        /// `None` asks for help.
        pub fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Option<Self>, String> {
            let (mut epochs, mut workers, mut folders) = (3, 2, Vec::new());
            while let Some(word) = words.next() {
                let text = word.to_string_lossy();
                let (name, value) = text
                    .split_once('=')
                    .map_or((&*text, None), |(a, b)| (a, Some(b)));
                let mut number = || {
                    let value = (value.map(OsString::from).or_else(|| words.next()))
                        .ok_or_else(|| format!("{name} needs a number"))?;
                    let digits = value.to_string_lossy();
                    (digits
                        .trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
                        .parse::<u32>())
                    .map_err(|_| format!("{name} needs a whole number, not {value:?}"))
                };
                match name {
                    "--epochs" => epochs = number()?.into(),
                    "--workers" => workers = number()? as usize,
                    "--help" | "-h" => return Ok(None),
                    "--" => folders.extend(&mut words),
                    _ if name.starts_with('-') => return Err(format!("unknown option {name:?}")),
                    _ => folders.push(word.clone()),
                }
            }
            if folders.len() > 1 {
                return Err(format!(
                    "one folder is enough, not {folders:?}; quote a name with spaces"
                ));
            }
            let folder = folders.pop().map(PathBuf::from);
            Ok(Some(Self {
                epochs,
                workers,
                folder,
            }))
        }
    }
}
