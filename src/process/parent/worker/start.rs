//! Starting a worker.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::state::{WorkerProcess, WorkerState};
use crate::process::channel::frame::{FrameHeader, MessageKind};
use crate::process::channel::handshake::{self, WorkerConfig};
use crate::process::channel::send_queue::{Remainder, SendQueue};
use crate::process::channel::spin::ChannelSpinner;
use crate::process::channel::{log_record, thread_share};
use crate::process::error::StartError;
use crate::process::parent::deadline::Deadline;
use crate::process::parent::launcher::{launch, LaunchedProcess};
use crate::process::parent::options::SpawnOptions;
use crate::process::parent::stderr::StderrRelay;
use crate::process::registry::fingerprint;
use crate::process::spool::{
    ChannelReader, Progress, SpoolFile, SpoolLane, SpoolWriter, StderrSpool,
};
use crate::process::wire::Encoder;
use crate::sys::process::descriptor::KillOnExit;
use crate::sys::process::spawn::Stdout;

impl WorkerProcess {
    /// Starts a worker, and does not wait for it. It can be sent requests at once.
    pub(crate) fn spawn(options: &SpawnOptions) -> Result<Self, StartError> {
        let fingerprint = fingerprint(options.launcher.is_some());
        let limit = options.start_timeout;
        let deadline = Deadline::after(Some(limit));
        let share_names = thread_share::variable_names(&options.environment);
        let mut environment = options.environment.clone();
        if let Some(threads) = options.thread_share {
            let held = |name: &OsString| (name.clone(), threads.to_string().into());
            environment.extend(share_names.iter().map(held));
        }
        let stdout = match (options.merges_stdout, options.forward_output) {
            (true, _) => Stdout::Stderr,
            (false, true) => Stdout::Inherited,
            (false, false) => Stdout::Null,
        };
        let LaunchedProcess {
            child,
            channel,
            stderr,
        } = launch(options.launcher.as_ref(), &environment, stdout)?;
        let kill_on_exit = options
            .launcher
            .as_ref()
            .and_then(|_| KillOnExit::new(child.pid()).ok());
        let config = WorkerConfig {
            message_limit: options.message_limit,
            memory_limit: options.memory_limit,
            log_level: log_record::level(),
            parent_pid: std::process::id(),
            number: options.number,
            grace_period: options.grace_period,
        };
        let mut worker = Self {
            child,
            state: WorkerState::Starting {
                fingerprint,
                limit,
                deadline,
                _kill_on_exit: kill_on_exit,
            },
            status: None,
            is_reaped: false,
            channel,
            is_open: true,
            is_held: false,
            may_hold_urgent: false,
            deadline: Deadline::default(),
            stderr_wait: Duration::ZERO,
            read_ahead: VecDeque::new(),
            reader: ChannelReader::new(config.message_limit),
            send_queue: SendQueue::default(),
            spool: SpoolWriter::default(),
            stderr: StderrRelay::new(stderr, options.forward_output),
            message_limit: config.message_limit,
            log_level: config.log_level,
            thread_share: (options.thread_share, share_names),
            progress: Progress::default(),
            panic: None,
            spinner: ChannelSpinner::default(),
        };
        let mut hello = handshake::hello(fingerprint);
        (hello.put(&config))
            .and_then(|()| worker.push(MessageKind::Hello, &hello, &[]))
            .expect("a hello is small");
        if options.runs_ahead {
            worker.reader.socket.tolerates_loss = true;
            worker.attach_spool();
        }
        log::debug!(target: "forkpool", "started worker {}", worker.pid());
        Ok(worker)
    }

    /// Gives a new worker a spool, if the system allows. Nothing may have been read from it yet.
    fn attach_spool(&mut self) {
        let (Ok(file), Some(stderr)) = (SpoolFile::create(), self.stderr.pipe()) else {
            return;
        };
        let (body, descriptors) = (Encoder::default(), [file.as_fd(), stderr]);
        let sent =
            FrameHeader::new(MessageKind::Spool, &body, descriptors.len(), 0).and_then(|header| {
                (self.send_queue).push(&self.channel, header, &body, &descriptors, || {
                    Remainder::Keep
                })
            });
        if sent.is_ok() {
            let file = Arc::new(file);
            // The worker counts the socket's frames from this one on.
            self.spool = SpoolWriter::default();
            self.spool.attach(file.clone(), SpoolLane::ToWorker);
            self.reader.attach(file.clone(), SpoolLane::ToParent);
            self.progress = Progress::new(file.clone());
            self.stderr.spool = Some(StderrSpool::new(file));
        }
    }
}
