//! The worker's main loop, and the two ways into it.

use once_cell::race::OnceBox;

use crate::process::channel::frame::MessageKind;
use crate::process::channel::handshake::{self, WorkerConfig};
use crate::process::channel::marker::WorkerMarker;
use crate::process::child::link::Link;
use crate::process::child::sender::{give_up, FrameSender};
use crate::process::child::{panic, stdout, watchdog};
use crate::process::cleanup;
use crate::process::registry::{declarations, fingerprint, Declaration};
use crate::sys::memory_limit::limit_memory;
use crate::sys::process::current;
use crate::sys::process::socket::Socket;

/// Set in a worker to which its parent gave a number.
static NUMBER: OnceBox<usize> = OnceBox::new();

/// In an invoker's worker, on any thread, that worker's number. Elsewhere `None`, also in
/// [inline](crate::invoke::InvokerBuilder::inline) mode.
///
/// No two workers of an invoker have the same number, and one that replaces another takes over its
/// number. The workers of a [`call_many`](crate::invoke::Invoker::call_many) over `n` workers have
/// numbers below `n`. A single call goes to the idle worker with the lowest number, or to a new
/// worker 0.
///
/// ```
/// use forkpool::invoke::{worker_number, Invoker};
///
/// forkpool::timed_fn! {
///     fn who() -> Result<usize, ()> { worker_number().ok_or(()) }
/// }
///
/// assert_eq!(Invoker::new().call(who, &(), None)?.value, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub fn worker_number() -> Option<usize> {
    NUMBER.get().copied()
}

/// If a [`Launcher`](crate::invoke::Launcher) started this process, serves its parent's calls and
/// never returns. Otherwise it does nothing.
///
/// Call it before you set a logger, so that the worker's records go to the parent's.
///
/// ```
/// fn main() {
///     // Whatever both the program and its workers need comes first.
///     forkpool::invoke::serve_if_worker();
///     // Only the program itself gets here.
/// }
/// ```
#[allow(clippy::needless_doctest_main)]
pub fn serve_if_worker() {
    if let Some(marker) = WorkerMarker::from_env() {
        serve(marker);
    }
}

/// Turns this process into a worker if it was started as one. Each declaration's second constructor
/// calls it.
#[doc(hidden)]
pub fn serve_before_main(declaration: &Declaration) {
    let Some(marker) = WorkerMarker::from_env().filter(|_| declaration.is_in_program()) else {
        return;
    };
    if declarations().any(|known| Some(known.id()) == marker.before_main) {
        serve(marker);
    }
}

/// Returns only if this process is not the one that the marker was meant for.
fn serve(marker: WorkerMarker) {
    if current::is_privileged() {
        return;
    }
    let Some(socket) = Socket::inherited(marker.channel) else {
        return;
    };
    marker.remove_from_env();
    current::set_name(c"forkpool-worker");
    current::ignore_output_signals();
    crate::sys::overflow::report_stack_overflows();
    let sender = &*Box::leak(Box::new(FrameSender::new(socket)));
    panic::install_hook(sender);
    // The hook has printed the panic. Nothing may unwind into the host's `main`, or a constructor.
    let _ = panic::catch(|| run(sender, fingerprint(marker.before_main.is_none())));
    current::exit_now(101)
}

fn run(sender: &'static FrameSender, fingerprint: u64) {
    let mut link = Link::new(sender);
    let greet = || sender.send(MessageKind::Hello, &handshake::hello(fingerprint), &[]);
    let mut hello = link.expect(MessageKind::Hello).body;
    if !handshake::is_from(fingerprint, &mut hello) {
        let _ = greet();
        give_up("the parent is another build");
    }
    let config: WorkerConfig = hello.finish().unwrap_or_else(|error| give_up(error));
    if let Err(error) = watchdog::start(sender, config.parent_pid) {
        give_up(format_args!(
            "cannot start the thread that watches the parent: {error}"
        ));
    }
    if let Some(Err(error)) = config.memory_limit.map(limit_memory) {
        give_up(format_args!("cannot set the memory limit: {error}"));
    }
    if !config.grace_period.is_zero() {
        if let Err(error) =
            cleanup::run_all_on_sigterm(config.grace_period, stdout::flush_or_give_up)
        {
            give_up(error);
        }
    }
    if let Some(number) = config.number {
        NUMBER.get_or_init(|| Box::new(number));
    }
    greet().unwrap_or_else(|error| give_up(error));
    link.configure(config.message_limit, config.log_level);

    loop {
        let mut call = link.expect(MessageKind::Call);
        let id = call
            .body
            .get::<u64>()
            .unwrap_or_else(|error| give_up(error));
        match declarations().find(|declaration| declaration.id() == id) {
            Some(declaration) => declaration.entry()(&mut link, call),
            None => give_up("the function is not declared in this process"),
        }
    }
}
