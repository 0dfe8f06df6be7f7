//! A worker's life: it builds its dataset, and answers requests.

use super::dataset::{Dataset, DatasetError};
use super::fetcher::{attempt, Fetcher};
use super::memory::SegmentExporter;
use super::protocol::{
    BatchError, BatchRequest, FetchConfig, StartReport, BATCH, END, ERROR, SEGMENTS, STARTED,
};
use crate::process::{catch, Encoder, Link, Message, MessageError, Wire};

/// The entry of each function that `dataset_fn!` declares.
#[doc(hidden)]
pub fn serve_dataset<A: Wire, B: Wire>(
    link: &mut Link,
    Message { mut body, .. }: Message,
    build: fn(A) -> Result<Dataset<B>, DatasetError>,
) {
    let config: FetchConfig = body.get().expect("the parent sends a brief");
    config.info.publish();
    let dataset = attempt(|| build(body.finish()?));
    let len = (dataset.as_ref().map(|dataset| dataset.source.len())).map_err(BatchError::clone);
    let mut fetcher = Fetcher::new(dataset, config);
    let started: StartReport = (len, fetcher.has_started());
    link.report(STARTED, &started);

    let mut exporter = SegmentExporter::default();
    let receive = |link: &mut Link| link.receive().body.finish::<Option<BatchRequest>>();
    while let Some((epoch, task, releases)) = receive(link).expect("the parent sends requests") {
        exporter.release(releases);
        fetcher.enter(epoch).publish();
        let reply = fetcher.reply(&task);
        let sent = match &reply {
            Ok(Some(batch)) => catch(|| send(link, &mut exporter, batch))
                .map_err(BatchError::Panicked)
                .and_then(|sent| sent.map_err(BatchError::Undelivered)),
            Ok(None) => {
                link.report(END, &());
                Ok(())
            }
            Err(error) => Err(error.clone()),
        };
        if let Err(error) = sent {
            link.report(ERROR, &error);
        }
    }
    drop(fetcher);
    link.report(END, &());
}

/// Sends a batch, whose arrays stay in shared memory if they can.
fn send(
    link: &Link,
    exporter: &mut SegmentExporter,
    batch: &impl Wire,
) -> Result<(), MessageError> {
    let mut message = Encoder::of(BATCH)?;
    message.attachments = Some(Vec::new());
    message.put(batch)?;
    let arrays = message.attachments.take().unwrap_or_default();
    let exported = exporter.export(arrays, |update, files| {
        let mut message = Encoder::of(SEGMENTS)?;
        message.put(update)?;
        link.send(&message, files)
    });
    if exported.is_err() {
        message = Encoder::of(BATCH)?;
        message.put(batch)?;
    }
    link.send(&message, &[])
}
