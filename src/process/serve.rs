//! The worker's main loop, and the two ways into it.

use super::frame::Kind;
use super::launcher::Ticket;
use super::link::Link;
use super::registry::{declarations, fingerprint, Declaration};
use super::sender::{give_up, Sender};
use super::{handshake, panic, watchdog};
use crate::sys::process::current;
use crate::sys::process::socket::Socket;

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
    if let Some(ticket) = Ticket::held() {
        serve(ticket);
    }
}

/// The second constructor of each declaration.
#[doc(hidden)]
pub fn serve_before_main(declaration: &Declaration) {
    match Ticket::held() {
        Some(ticket) if ticket.before_main && declaration.is_in_program() => serve(ticket),
        _ => {}
    }
}

/// Returns only if this process is not the one that the ticket was meant for.
fn serve(ticket: Ticket) {
    if current::is_privileged() {
        return;
    }
    let Some(socket) = Socket::inherited(ticket.channel) else {
        return;
    };
    ticket.discard();
    current::set_name(c"forkpool-worker");
    current::ignore_output_signals();
    let sender = &*Box::leak(Box::new(Sender::new(socket)));
    panic::install_hook(sender);
    // The hook has printed the panic. Nothing may unwind into the host's `main`, or a constructor.
    let _ = panic::catch(|| run(sender, fingerprint(!ticket.before_main)));
    current::exit_now(101)
}

fn run(sender: &'static Sender, fingerprint: u64) {
    let mut link = Link::new(sender);
    let greet = || sender.send(Kind::Hello, &handshake::hello(fingerprint, None), &[]);
    let mut hello = link.expect(Kind::Hello).body;
    if !handshake::is_from(fingerprint, &mut hello) {
        let _ = greet();
        give_up("the parent is another build");
    }
    let terms = handshake::terms(hello).unwrap_or_else(|error| give_up(error));
    if let Err(error) = watchdog::start(sender) {
        give_up(format_args!(
            "cannot start the thread that watches the parent: {error}"
        ));
    }
    if terms.memory_limit < u64::MAX {
        if let Err(error) = current::limit_memory(terms.memory_limit) {
            give_up(format_args!("cannot set the memory limit: {error}"));
        }
    }
    greet().unwrap_or_else(|error| give_up(error));
    link.configure(terms.message_limit, terms.log_level);

    loop {
        let mut call = link.expect(Kind::Call);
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
