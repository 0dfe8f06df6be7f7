//! A worker's life: it builds its dataset, and replies to the parent's commands.

use super::dataset::Dataset;
use super::failure::{attempt, BatchError, DatasetError};
use super::fetcher::{FetchStep, Fetcher};
use super::memory::{receive_argument, SegmentExporter};
use super::protocol::{self, BatchRequest, FetchConfig, StartReport};
use crate::process::{catch, Encoder, Link, Message, MessageError, Wire};

const WELL_FORMED: &str = "the parent's commands are well formed";

/// The entry of each function that `dataset_fn!` declares.
#[doc(hidden)]
pub fn serve_dataset<A: Wire, B: Wire>(
    link: &mut Link,
    mut message: Message,
    build: fn(A) -> Result<Dataset<B>, DatasetError>,
) {
    let config: FetchConfig = message.body.get().expect(WELL_FORMED);
    config.info.publish();
    let dataset = attempt(|| build(receive_argument(message)?.finish()?));
    let shape = (dataset.as_ref().map(|dataset| dataset.kind.shape())).map_err(BatchError::clone);
    let mut fetcher = Fetcher::new(dataset, config);
    let started: StartReport = (shape, fetcher.has_started());
    link.report(protocol::STARTED, &started);

    let mut exporter = SegmentExporter::default();
    loop {
        let mut command = link.receive().body;
        match &command.get::<u8>().expect(WELL_FORMED) {
            protocol::LOAD => {
                let (request, releases) = command.finish().expect(WELL_FORMED);
                exporter.release(releases);
                load(link, &mut fetcher, &mut exporter, &request);
            }
            protocol::COPY => {
                let (ids, ()): (Vec<_>, ()) = command.finish().expect(WELL_FORMED);
                exporter.copy(&ids, |segments| {
                    let mut reply = Encoder::default();
                    reply.copy(&[*protocol::COPIES]);
                    reply.put_u64(segments.len() as u64);
                    segments.iter().for_each(|bytes| reply.put_bytes(bytes));
                    (link.send(&reply, &[])).expect("the loader's messages have no limit");
                });
            }
            _ => break,
        }
    }
    drop(fetcher);
    link.report(protocol::END, &());
}

/// Makes one batch, and sends it or its error.
fn load<B: Wire>(
    link: &Link,
    fetcher: &mut Fetcher<B>,
    exporter: &mut SegmentExporter,
    request: &BatchRequest,
) {
    if request.is_first {
        link.report(protocol::BEGUN, &());
    }
    fetcher.info(request.epoch).publish();
    let reports_drops = fetcher.config.reports_drops;
    let report_drop = |tag| {
        if reports_drops {
            link.report(tag, &());
        }
    };
    let (reply, skips) = fetcher.fetch(request, &link.progress, |step| match step {
        FetchStep::Dropping => report_drop(protocol::DROPPING),
        FetchStep::Dropped => report_drop(protocol::DROPPED),
        FetchStep::Probing(place) => link.report(protocol::PROBING, &place),
    });
    if !skips.samples.is_empty() {
        link.report(protocol::SKIPPED, &skips);
    }
    let error = match reply {
        Ok(None) => return link.report(protocol::END, &()),
        Err(error) => error,
        Ok(Some(batch)) => {
            let error = match catch(|| send(link, exporter, &batch)) {
                Err(panic) => BatchError::Panicked(panic),
                Ok(Err(error)) => BatchError::Undelivered(error),
                Ok(Ok(())) => {
                    drop(batch);
                    return report_drop(protocol::DROPPED);
                }
            };
            report_drop(protocol::DROPPING);
            if matches!(&error, BatchError::Undelivered(error) if error.is_too_deep())
                || catch(|| batch.is_too_deep_to_drop(0)).unwrap_or(false)
            {
                // Its destructor recurses as deep as the value goes, and could overflow any stack.
                std::mem::forget(batch);
            } else {
                drop(batch);
            }
            report_drop(protocol::DROPPED);
            error
        }
    };
    link.report(protocol::ERROR, &error);
}

/// Sends a batch, whose arrays stay in shared memory if they can.
fn send(
    link: &Link,
    exporter: &mut SegmentExporter,
    batch: &impl Wire,
) -> Result<(), MessageError> {
    let mut message = Encoder::of(protocol::BATCH)?;
    message.attachments = Some(Vec::new());
    message.put(batch)?;
    let arrays = message.attachments.take().unwrap_or_default();
    let exported = exporter.export(arrays, |update, files| {
        let mut message = Encoder::of(protocol::SEGMENTS)?;
        message.put(update)?;
        link.send(&message, files)
    });
    if exported.is_err() {
        message = Encoder::of(protocol::BATCH)?;
        message.put(batch)?;
    }
    link.send(&message, &[])
}
