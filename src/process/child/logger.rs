//! Carries a worker's log records to the parent's logger.

use log::{LevelFilter, Log, Metadata, Record};

use super::sender::FrameSender;
use crate::process::channel::frame::MessageKind;
use crate::process::channel::log_record::RecordFields;
use crate::process::error::clip;
use crate::process::wire::Encoder;

/// In a worker: forwards the records that the parent's level lets through.
pub(super) struct LogForwarder {
    /// False if the launched program set a logger of its own, which then keeps its records.
    installed: bool,
}

impl LogForwarder {
    pub(super) fn install(sender: &'static FrameSender) -> Self {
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

impl Log for FrameSender {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let name = |text: &str| clip(text.to_owned(), 1 << 10);
        let fields: RecordFields = (
            record.level() as usize,
            name(record.target()),
            clip(record.args().to_string(), 64 << 10),
            record.module_path().map(name),
            record.file().map(name),
            record.line(),
        );
        // A logger has nobody to report its own failure to.
        let _ = Encoder::of(&fields).and_then(|body| self.send(MessageKind::Log, &body, &[]));
    }

    fn flush(&self) {}
}
