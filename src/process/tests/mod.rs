mod conversation;
mod framing;
