//! A log record as it travels from a worker to the parent's logger.

use log::{Level, Record};

use crate::process::error::MessageError;
use crate::process::wire::Decoder;

/// The level, target, text, module, file and line.
pub(crate) type RecordFields = (
    usize,
    String,
    String,
    Option<String>,
    Option<String>,
    Option<u32>,
);

/// This process's maximum log level, as the number that is sent to a worker.
pub(crate) fn level() -> usize {
    log::max_level() as usize
}

/// In the parent: hands a worker's record to the logger.
pub(crate) fn emit(body: Decoder) -> Result<(), MessageError> {
    let (level, target, text, module, file, line): RecordFields = body.finish()?;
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
