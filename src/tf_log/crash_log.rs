//! Sees a Terraform of 1.0 or before that was started without its version being known, as by a
//! version manager. It ignores the variable that names the trace, but always keeps a whole one in a
//! temporary file, in case it should crash.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use super::levels;
use crate::failure::OrLog;
use crate::os::inherited;
use crate::process::Identity;

const NAME_START: &str = "terraform-log";

pub struct CrashLog {
    pub terraform: Identity,
    file: File,
}

impl CrashLog {
    /// Its log, and the trace that it was meant to write. Such a Terraform is two processes; the
    /// outer one holds the file up to 0.14, and the inner one after that.
    pub fn of(terraform: Identity) -> Option<(Self, PathBuf)> {
        let outer = Identity::of(terraform.parent()?)?;
        let file = [terraform, outer].into_iter().find_map(|it| inherited::open_held_file(it, NAME_START))?;
        Some((Self { terraform, file }, outer.variable(levels::SINK)?.into()))
    }

    /// Adds what is new in it to a trace, and tells whether more may come.
    pub fn append_to(&mut self, mut trace: &File) -> bool {
        let is_alive = self.terraform.is_alive();
        io::copy(&mut self.file, &mut trace).or_log("copy a crash log");
        is_alive
    }
}
