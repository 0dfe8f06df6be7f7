//! Carries a worker's log records to the parent's logger.

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::clip;
use super::error::MessageError;
use super::frame::Kind;
use super::sender::Sender;
use super::wire::{Decoder, Encoder};

/// The level, target, text, module, file and line.
type Fields = (
    usize,
    String,
    String,
    Option<String>,
    Option<String>,
    Option<u32>,
);

/// The parent's level, as it travels.
pub(super) fn level() -> usize {
    log::max_level() as usize
}

/// In a worker: forwards the records that the parent's level lets through.
pub(super) struct Forwarding {
    /// False if the launched program set a logger of its own, which then keeps its records.
    installed: bool,
}

impl Forwarding {
    pub(super) fn install(sender: &'static Sender) -> Self {
        Self {
            installed: log::set_logger(sender).is_ok(),
        }
    }

    pub(super) fn set_level(&self, level: usize) {
        if self.installed {
            log::set_max_level(LevelFilter::iter().nth(level).unwrap_or(LevelFilter::Off));
        }
    }
}

impl Log for Sender {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let name = |text: &str| clip(text.to_owned(), 1 << 10);
        let fields: Fields = (
            record.level() as usize,
            name(record.target()),
            clip(record.args().to_string(), 64 << 10),
            record.module_path().map(name),
            record.file().map(name),
            record.line(),
        );
        // A logger has nobody to report its own failure to.
        let _ = Encoder::of(&fields).and_then(|body| self.send(Kind::Log, &body, &[]));
    }

    fn flush(&self) {}
}

/// In the parent: hands a worker's record to the logger.
pub(super) fn emit(body: Decoder) -> Result<(), MessageError> {
    let (level, target, text, module, file, line): Fields = body.finish()?;
    let level = Level::iter()
        .find(|&each| each as usize == level)
        .ok_or_else(|| MessageError::malformed("a log record has no level"))?;
    if level <= log::max_level() {
        log::logger().log(
            &Record::builder()
                .level(level)
                .target(&target)
                .args(format_args!("{text}"))
                .module_path(module.as_deref())
                .file(file.as_deref())
                .line(line)
                .build(),
        );
    }
    Ok(())
}
