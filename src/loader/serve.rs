//! A worker's life: it builds its dataset, and answers requests.

use super::dataset::{Dataset, DatasetError};
use super::memory::Lender;
use super::protocol::{Brief, Fault, Request, Started, BATCH, END, FAULT, SEGMENTS, STARTED};
use super::runner::{attempt, Runner};
use crate::process::{catch, Encoder, Link, Message, MessageError, Wire};

/// The entry of each function that `dataset_fn!` declares.
#[doc(hidden)]
pub fn serve_dataset<A: Wire, B: Wire>(
    link: &mut Link,
    Message { mut body, .. }: Message,
    build: fn(A) -> Result<Dataset<B>, DatasetError>,
) {
    let brief: Brief = body.get().expect("the parent sends a brief");
    brief.info.publish();
    let dataset = attempt(|| build(body.finish()?));
    let len = (dataset.as_ref().map(|dataset| dataset.source.len())).map_err(Fault::clone);
    let mut runner = Runner::new(dataset, brief);
    let started: Started = (len, runner.has_started());
    link.report(STARTED, &started);

    let mut lender = Lender::default();
    let receive = |link: &mut Link| link.receive().body.finish::<Option<Request>>();
    while let Some((epoch, job, settlement)) = receive(link).expect("the parent sends requests") {
        lender.settle(settlement);
        runner.enter(epoch).publish();
        let answer = runner.answer(&job);
        let sent = match &answer {
            Ok(Some(batch)) => catch(|| send(link, &mut lender, batch))
                .map_err(Fault::Panicked)
                .and_then(|sent| sent.map_err(Fault::Undelivered)),
            Ok(None) => {
                link.report(END, &());
                Ok(())
            }
            Err(fault) => Err(fault.clone()),
        };
        if let Err(fault) = sent {
            link.report(FAULT, &fault);
        }
    }
    drop(runner);
    link.report(END, &());
}

/// Sends a batch, whose arrays stay in shared memory if they can.
fn send(link: &Link, lender: &mut Lender, batch: &impl Wire) -> Result<(), MessageError> {
    let mut message = Encoder::of(BATCH)?;
    message.attachments = Some(Vec::new());
    message.put(batch)?;
    let arrays = message.attachments.take().unwrap_or_default();
    let lent = lender.lend(arrays, |statement, files| {
        let mut message = Encoder::of(SEGMENTS)?;
        message.put(statement)?;
        link.send(&message, files)
    });
    if lent.is_err() {
        message = Encoder::of(BATCH)?;
        message.put(batch)?;
    }
    link.send(&message, &[])
}
