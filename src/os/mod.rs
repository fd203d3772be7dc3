//! The calls that differ between operating systems. Nothing in here knows about Terraform.

#[cfg(target_os = "linux")]
mod linux;
pub mod program;

#[cfg(target_os = "linux")]
pub use linux::*;

/// Makes a static build look up hosts and users only in `/etc` and DNS. For any other source in
/// `nsswitch.conf` it would load the host's libraries, which belong to another C library and can crash it.
pub fn use_built_in_name_lookups() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        for (database, sources) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")] {
            // SAFETY: both are C strings that live for the whole program.
            unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
        }
    }
}
