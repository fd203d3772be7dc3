//! What a trace shows of Terraform's hold on state: whether it has the lock, and whether it knows
//! anything that it has not written.

use super::outside_graph::Stage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LockHold {
    #[default]
    NotAsked,
    /// It has asked, and has not been seen to go on.
    Asked,
    /// It went on without a request, although its backend logs all of them: locking is not set up.
    Unused,
    Taken,
    Releasing,
    /// The backend has logged the answer to the unlock.
    Released,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writing {
    /// Nothing has happened that state would have to hold.
    #[default]
    NotNeeded,
    /// It has begun to change things, or has changed more since its last write began.
    Needed,
    Begun,
    /// It has turned to the unlock, which comes after the write has ended, well or not.
    Over,
    /// It wrote `errored.tfstate`.
    Failed,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Custody {
    pub lock: LockHold,
    pub writing: Writing,
    /// The lock is a file's, which the kernel releases when Terraform ends.
    pub is_local: bool,
}

impl Custody {
    /// `used_lock` is false if the backend is known to have made no request for the lock.
    pub fn turn(&mut self, from: &Stage, to: &Stage, used_lock: bool) {
        match to {
            Stage::Lock => self.lock = LockHold::Asked,
            Stage::Unlock => {
                self.lock = LockHold::Releasing;
                if self.writing == Writing::Begun {
                    self.writing = Writing::Over;
                }
            }
            _ if *from == Stage::Lock => {
                self.lock = if used_lock { LockHold::Taken } else { LockHold::Unused }
            }
            _ => {}
        }
        if *to == Stage::Write {
            self.note(Writing::Begun);
        }
    }

    /// `Failed` is final: no later event replaces it.
    pub fn note(&mut self, writing: Writing) {
        if self.writing != Writing::Failed {
            self.writing = writing;
        }
    }
}
