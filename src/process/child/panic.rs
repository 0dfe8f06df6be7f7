//! Catching a panic, with its message and place.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Mutex;

use super::sender::FrameSender;
use crate::process::channel::frame::MessageKind;
use crate::process::error::{clip, PanicReport};
use crate::process::wire::{struct_codecs, Encoder};
use crate::sync::lock;
use crate::ForkLocal;

/// How many panics the hook remembers. Several tasks of one loop may panic at once.
const REMEMBERED: usize = 64;

/// The latest panics of all threads. A panic in a task of the pool is caught on another thread than
/// the one whose hook saw its location.
static SEEN: ForkLocal<Mutex<Vec<PanicReport>>> = ForkLocal::new();

/// In a worker: notes where each panic happens, and then lets the earlier hook print it.
///
/// The parent is told first, since a backtrace may take longer to print than the deadline allows.
pub(in crate::process) fn install_hook(sender: &'static FrameSender) {
    let (earlier, printing) = (panic::take_hook(), AtomicUsize::new(0));
    panic::set_hook(Box::new(move |info| {
        let panic = PanicReport {
            message: message_of(info.payload()),
            location: info
                .location()
                .map(|place| clip(place.to_string(), 4 << 10)),
        };
        let tell = |panic: Option<PanicReport>| {
            let _ =
                Encoder::of(&panic).and_then(|body| sender.send(MessageKind::Panic, &body, &[]));
        };
        // Relaxed, here and below: the count publishes nothing.
        printing.fetch_add(1, Relaxed);
        tell(Some(panic.clone()));
        let mut seen = lock(SEEN.get_or_init(Mutex::default));
        if seen.len() == REMEMBERED {
            seen.remove(0);
        }
        seen.push(panic);
        drop(seen);
        earlier(info);
        if printing.fetch_sub(1, Relaxed) == 1 && cfg!(panic = "unwind") {
            tell(None);
        }
    }));
}

/// Runs the user's code, and turns a panic into a value. Outside a worker it has no location.
pub(crate) fn catch<T>(body: impl FnOnce() -> T) -> Result<T, PanicReport> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(|payload| {
        let message = message_of(&*payload);
        let seen = SEEN
            .get()
            .map_or_else(Vec::new, |seen| std::mem::take(&mut *lock(seen)));
        let found = seen.into_iter().rfind(|panic| panic.message == message);
        found.unwrap_or(PanicReport {
            message,
            location: None,
        })
    })
}

fn message_of(payload: &(dyn Any + Send)) -> String {
    let text = (payload.downcast_ref::<&str>().copied())
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("a panic whose payload is not a string");
    clip(text.to_owned(), 64 << 10)
}

struct_codecs! {
    PanicReport { message, location }
}
