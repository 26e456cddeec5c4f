//! The guest's end of the channel.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};

use serde::de::DeserializeOwned;

use super::sys;
use crate::protocol::{self, FromGuest};

pub struct HostChannel {
    input: &'static File,
    output: &'static File,
}

impl HostChannel {
    pub fn new() -> Self {
        let (input, output) = sys::channel_ends();
        Self { input, output }
    }

    /// Unbuffered, so that `poll` tells the truth about what is left.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        protocol::read(&mut self.input)
    }

    /// With the host gone there is nothing left to do, and the end of PID 1 ends the sandbox.
    pub fn send(&mut self, message: &FromGuest) {
        if self.output.write_all(&protocol::encode(message)).is_err() {
            std::process::exit(0);
        }
    }

    pub fn input(&self) -> BorrowedFd<'static> {
        self.input.as_fd()
    }
}
