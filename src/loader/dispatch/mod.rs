//! The parent's side: sends each batch's request to a worker, and delivers the replies in turn.
//!
//! | Module | Job |
//! |---|---|
//! | `dispatcher` | Which worker is asked for what, and whose reply comes next. |
//! | `supervisor` | Starting, replacing and ending the workers. |
//! | `wait` | Waiting for any of them, on the clock of the timeouts. |
//! | `slot` | One worker: the messages to and from it. |
//! | `loss` | What follows when it dies or times out. |
//! | `stage` | A slot's state machine. |
//! | `requests` | A slot's requests, until they are delivered. |
//! | `attempts` | How often workers were lost on one request, and which sample is to blame. |
//! | `spec` | Starting one process. |

mod attempts;
mod dispatcher;
mod loss;
mod requests;
mod slot;
mod spec;
mod stage;
mod supervisor;
mod wait;

pub(super) use dispatcher::BatchDispatcher;
pub(super) use spec::WorkerSpec;
