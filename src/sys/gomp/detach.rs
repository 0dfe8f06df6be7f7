//! Keeps libgomp's pause from waiting without limit for its threads to end.
//!
//! The pause joins them, and a thread may need a lock to end that is held until the fork is over.
//! So each first detaches itself, and glibc's join then returns `EINVAL` at once. A thread stays in
//! a destructor of ours until then, so that the handle which libgomp passes is still live.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, RwLock};

use once_cell::race::OnceBox;

use crate::sys::identity::thread_id;
use crate::sys::thread::await_removal;

/// Locked for writing until the pause has returned.
type Hold = RwLock<()>;

/// Calls `end`, which ends and joins the threads that `on_each` reaches, other than this one. It
/// waits for them only as long as `with_bounded_joins` allows.
pub(super) fn end_without_joining(on_each: impl FnOnce(&(dyn Fn() + Sync)), end: impl FnOnce()) {
    let Some(key) = key() else { return end() };
    let (hold, caller) = (Arc::new(Hold::new(())), thread_id());
    let detached = Mutex::new(Vec::new());
    let holding = hold.write();
    on_each(&|| {
        let id = thread_id();
        // SAFETY: the key's destructor takes over the count. The thread is joinable.
        unsafe {
            if id != caller
                && libc::pthread_setspecific(key, Arc::into_raw(hold.clone()).cast()) == 0
            {
                libc::pthread_detach(libc::pthread_self());
                detached
                    .lock()
                    .iter_mut()
                    .for_each(|ids| ids.push(id as usize));
            }
        }
    });
    end();
    drop(holding);
    (detached.into_inner().into_iter().flatten()).for_each(await_removal);
}

/// A `thread_local!` would not do: registering its destructor takes the dynamic loader's lock.
fn key() -> Option<libc::pthread_key_t> {
    static KEY: OnceBox<libc::pthread_key_t> = OnceBox::new();

    unsafe extern "C" fn wait_for_pause(hold: *mut c_void) {
        // SAFETY: the value is a count of that `Arc`, which this thread owns.
        let hold = unsafe { Arc::from_raw(hold.cast::<Hold>()) };
        drop(hold.read());
    }
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is writable.
        let error = unsafe { libc::pthread_key_create(&mut key, Some(wait_for_pause)) };
        (error == 0).then(|| Box::new(key)).ok_or(())
    };
    KEY.get_or_try_init(create).ok().copied()
}

/// libgomp's threads end with `pthread_exit`, whose first use loads the unwinder. In a fork from a
/// library's constructor they would wait for the loader's lock. From glibc 2.34, this spares them.
pub(super) fn load_unwinder() {
    // SAFETY: it writes no more frames than it is told to.
    unsafe { libc::backtrace([std::ptr::null_mut()].as_mut_ptr(), 0) };
}
