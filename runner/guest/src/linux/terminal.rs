//! A pseudo-terminal of the sandbox's own. No descriptor of the host's terminal is ever in here, so a command
//! that types into its terminal types only to itself.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::openpty;
use nix::sys::termios::{InputFlags, SetArg, tcgetattr, tcsetattr};

use super::sys;
use crate::protocol::TerminalSize;

/// Gives the guest's end and the command's.
pub fn open(size: TerminalSize) -> io::Result<(OwnedFd, OwnedFd)> {
    let ends = openpty(None, None)?;
    for end in [&ends.master, &ends.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    // So that backspace erases a whole character.
    let mut mode = tcgetattr(&ends.slave)?;
    mode.input_flags.insert(InputFlags::IUTF8);
    tcsetattr(&ends.slave, SetArg::TCSANOW, &mode)?;
    sys::resize_terminal(ends.master.as_fd(), size.rows, size.columns)?;
    Ok((ends.master, ends.slave))
}
