//! Tells Terraform and Terragrunt from other programs by the Go main module in the executable.
//! Names prove nothing: wrappers are called `terraform`, and the real one may be called anything.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bstr::ByteSlice;
use elf::ElfStream;
use elf::endian::AnyEndian;

use crate::process::Role;

const OPENTOFU: &str = "github.com/opentofu/opentofu";

pub fn role_of(executable: &Path) -> Role {
    match main_module(executable).as_deref() {
        Some("github.com/hashicorp/terraform" | OPENTOFU) => Role::Terraform,
        Some("github.com/gruntwork-io/terragrunt") => Role::Terragrunt,
        _ => Role::Other,
    }
}

/// `None` if the executable cannot be read, as when it is another user's.
pub fn is_tofu(executable: &Path) -> Option<bool> {
    Some(main_module(executable)? == OPENTOFU)
}

/// Whether the executable was built with this Go module.
pub fn has_go_dependency(executable: &Path, module: &str) -> bool {
    build_info(executable, 64 << 10).is_some_and(|info| info.contains_str(format!("\ndep\t{module}\t")))
}

fn main_module(executable: &Path) -> Option<String> {
    let info = build_info(executable, 512)?;
    let (_, module) = info.split_once_str("\nmod\t")?;
    Some(module.split_once_str("\t")?.0.to_str().ok()?.to_owned())
}

/// This many bytes from the start of a Go program's list of modules.
fn build_info(executable: &Path, length: usize) -> Option<Vec<u8>> {
    const INLINE_STRINGS: u8 = 2;
    let file = File::open(executable).ok()?;
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(&file).ok()?;
    let section = *elf.section_header_by_name(".go.buildinfo").ok()??;
    let read = |address: u64| {
        let segment = elf.segments().iter().find(|it| address.wrapping_sub(it.p_vaddr) < it.p_filesz)?;
        let mut bytes = vec![0; length];
        file.read_at(&mut bytes, segment.p_offset.wrapping_add(address - segment.p_vaddr)).ok()?;
        Some(bytes)
    };
    let info = read(section.sh_addr)?;
    if info[15] & INLINE_STRINGS != 0 {
        return Some(info);
    }
    // Before Go 1.18 the header points at a string header, which points at the text.
    let string = read(u64::from_le_bytes(*info[24..].first_chunk()?))?;
    read(u64::from_le_bytes(*string.first_chunk()?))
}
