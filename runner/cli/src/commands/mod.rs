//! One module for each command.

pub mod demo;
pub mod fix;
pub mod gate;
pub mod init;
