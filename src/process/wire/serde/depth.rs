//! The limit on nesting, counted as a user would count it.
//!
//! One level of a user's tree may be several of serde's: a struct, an option, a vector. So the limit
//! applies to how often one named type lies within itself, and to a run of containers with no name.

use super::error::SerdeError;
use crate::process::error::{MessageError, MAX_DEPTH};
use crate::sys::process::large_stack::StackLimit;

/// The most levels of all kinds together. It bounds the stack that any use of the value needs.
pub(super) const MAX_LEVELS: usize = 16 * MAX_DEPTH;

/// The levels around the part that is being written, from the outermost.
pub(super) struct DepthCounter {
    levels: Vec<Level>,
    /// How many of them are not newtypes.
    containers: usize,
    stack: StackLimit,
}

#[derive(Clone, Copy)]
pub(super) enum Level {
    /// An option, a sequence, a tuple or a map.
    Unnamed,
    /// A struct or an enum.
    Named(&'static str),
    Newtype(&'static str),
}

impl Level {
    fn name(self) -> Option<&'static str> {
        match self {
            Self::Unnamed => None,
            Self::Named(name) | Self::Newtype(name) => Some(name),
        }
    }
}

impl DepthCounter {
    pub(super) fn new(stack: StackLimit) -> Self {
        Self {
            levels: Vec::new(),
            containers: 0,
            stack,
        }
    }

    pub(super) fn enter(&mut self, level: Level) -> Result<(), SerdeError> {
        self.levels.push(level);
        self.containers += usize::from(!matches!(level, Level::Newtype(_)));
        let is_too_deep = self.levels.len() > MAX_LEVELS
            || self.stack.is_near()
            || (self.containers > MAX_DEPTH && self.depth_of(level) > MAX_DEPTH);
        if is_too_deep {
            Err(MessageError::too_deep().into())
        } else {
            Ok(())
        }
    }

    pub(super) fn leave(&mut self) {
        let level = self.levels.pop();
        self.containers -= usize::from(matches!(level, Some(Level::Unnamed | Level::Named(_))));
    }

    /// How deep the innermost level lies, among its own kind.
    fn depth_of(&self, level: Level) -> usize {
        let names = self.levels.iter().rev().map(|level| level.name());
        match level.name() {
            // The outermost value is not nested in anything.
            Some(name) => names.filter(|other| *other == Some(name)).count() - 1,
            None => names.take_while(Option::is_none).count(),
        }
    }
}
