//! What a provider's credential plugin writes on stderr. Terraform logs it as unexpected data, so the
//! person whom it asks to sign in never sees it. None of it is shown: it holds one-time codes.

use bstr::ByteSlice;

use crate::calls::message::Message;

const REQUESTS: [&str; 12] = [
    "to sign in",
    "please log in",
    "please login",
    "devicelogin",
    "the following url",
    "the following link",
    "browser",
    "enter the code",
    "mfa code",
    "mfa token",
    "verification code",
    "touch your",
];

/// The name of the provider whose plugin asks someone to sign in.
pub fn read(message: Message<'_>) -> Option<&[u8]> {
    let (provider, printed) = message.after("unexpected data:")?.split_once_str(":stderr=")?;
    let printed = printed.to_ascii_lowercase();
    if !REQUESTS.iter().any(|words| printed.contains_str(words)) {
        return None;
    }
    provider.rsplit_str("/").next()
}
