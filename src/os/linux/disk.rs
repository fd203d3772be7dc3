//! How much room a disk has for this user, and sparse files.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsRawFd;

use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statvfs::fstatvfs;

/// What may still be written to one file system.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Space {
    pub bytes: u64,
    pub files: u64,
}

/// The space on the file system that holds `file`, within this user's and group's quotas.
pub fn space(file: &File) -> io::Result<Space> {
    let disk = fstatvfs(file)?;
    // A file system with no fixed size, or no fixed number of inodes, reports a total of zero.
    let free = Space {
        bytes: if disk.blocks() == 0 { u64::MAX } else { disk.blocks_available() * disk.fragment_size() },
        files: if disk.files() == 0 { u64::MAX } else { disk.files_available() },
    };
    let owners = [
        (libc::USRQUOTA, nix::unistd::geteuid().as_raw()),
        (libc::GRPQUOTA, nix::unistd::getegid().as_raw()),
    ];
    let quotas = owners.into_iter().filter_map(|(kind, id)| quota(file, kind, id));
    Ok(quotas.fold(free, |least, quota| Space {
        bytes: least.bytes.min(quota.bytes),
        files: least.files.min(quota.files),
    }))
}

/// What is left of a quota, if there is one.
fn quota(file: &File, kind: i32, id: u32) -> Option<Space> {
    // SAFETY: `dqblk` holds only integers, and Q_GETQUOTA fills in exactly one.
    let (result, quota) = unsafe {
        let mut quota: libc::dqblk = std::mem::zeroed();
        let command = libc::QCMD(libc::Q_GETQUOTA, kind);
        (libc::syscall(libc::SYS_quotactl_fd, file.as_raw_fd(), command, id, &raw mut quota), quota)
    };
    // A limit of zero is none. A soft limit becomes a hard one after a time.
    let lower = |limits: [u64; 2]| limits.into_iter().filter(|&limit| limit > 0).min().unwrap_or(u64::MAX);
    (result == 0).then(|| Space {
        bytes: lower([quota.dqb_bhardlimit, quota.dqb_bsoftlimit])
            .saturating_mul(1024)
            .saturating_sub(quota.dqb_curspace),
        files: lower([quota.dqb_ihardlimit, quota.dqb_isoftlimit]).saturating_sub(quota.dqb_curinodes),
    })
}

/// Frees the disk under part of a file, leaving its length and offsets as they are.
pub fn free_range(file: &File, start: u64, end: u64) -> io::Result<()> {
    let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    Ok(fallocate(file, flags, start as i64, (end - start) as i64)?)
}

/// Makes every further append fail, also by a process that has the file open, by giving it the
/// greatest length that its file system allows. It takes no disk. Delete the file first.
pub fn seal(mut file: &File) -> io::Result<()> {
    // Fails where there are no sparse files, and that length would be filled with zeros.
    free_range(file, 0, 1)?;
    // A seek succeeds exactly up to the greatest length.
    let mut length = 0;
    for bit in (0..63).rev() {
        if file.seek(SeekFrom::Start(length | 1 << bit)).is_ok() {
            length |= 1 << bit;
        }
    }
    let written = file.metadata()?.len();
    file.set_len(length)?;
    free_range(file, 0, (written + (64 << 20)).min(length))
}

#[test]
fn a_sealed_file_takes_no_disk_and_no_more_text() {
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;
    let named = tempfile::NamedTempFile::new().unwrap();
    let mut writer = File::options().append(true).open(&named).unwrap();
    writer.write_all(&[b'x'; 1 << 20]).unwrap();
    seal(&named.into_file()).unwrap();
    assert!(writer.write_all(b"more").is_err());
    assert_eq!(writer.metadata().unwrap().blocks(), 0);
}
