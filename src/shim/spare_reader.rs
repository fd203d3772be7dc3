//! A signal to a wrapper's whole group also kills the reader of Terraform's output, such as `tee`.
//! Terraform's next line would then kill it with SIGPIPE, with its state unsaved and its lock held.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::failure::OrLog;

/// Readers for stdout and stderr, once their own have gone.
#[derive(Default)]
pub struct SpareReader([Option<File>; 2]);

impl SpareReader {
    /// Takes over each pipe that has no reader left, and discards what is in those it has.
    pub fn drain(&mut self) {
        let (stdout, stderr) = (io::stdout(), io::stderr());
        for (stream, spare) in [stdout.as_fd(), stderr.as_fd()].into_iter().zip(&mut self.0) {
            let mut watched = [PollFd::new(stream, PollFlags::empty())];
            poll(&mut watched, PollTimeout::ZERO).or_log("look at a pipe");
            if watched[0].revents() == Some(PollFlags::POLLERR) {
                let path = format!("/proc/self/fd/{}", stream.as_raw_fd());
                *spare = File::options()
                    .read(true)
                    .custom_flags(libc::O_NONBLOCK)
                    .open(path)
                    .or_log("reopen a pipe");
            }
            while spare.as_mut().is_some_and(|pipe| pipe.read(&mut [0; 4096]).is_ok_and(|count| count > 0)) {}
        }
    }
}
