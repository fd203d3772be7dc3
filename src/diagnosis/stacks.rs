//! Picks, among the calls that a provider was in when it was ended, the one that a blocker waited on.

use bstr::ByteSlice;

use crate::address::{Kind, provider_type};
use crate::parse::go_stack::HungCall;
use crate::record::{Action, Blocker, Frame};
use crate::state::terraform::Terraform;

/// `None` unless one call fits better than all that differ from it.
pub fn of(blocker: &Blocker, terraform: &Terraform) -> Option<Vec<Frame>> {
    let kind = Kind::of(blocker.vertex.as_deref()?);
    let provider = kind.provider()?.as_bytes();
    let (name, rpcs): (_, &[&str]) = match kind {
        Kind::Resource(name) if blocker.action.is_some_and(Action::is_change) => (name, &["Apply", "Plan"]),
        Kind::Resource(name) => (name, &["ReadResource", "Plan", "Import", "Upgrade"]),
        Kind::DataSource(name) => (name, &["ReadDataSource", "OpenEphemeral"]),
        Kind::Action(name) => (name, &["InvokeAction"]),
        Kind::Provider(name) => (name, &["Configure"]),
        Kind::Core => return None,
    };
    let is_its_logger = |logger: &[u8]| {
        logger.split_once_str("terraform-provider-").is_some_and(|(_, name)| provider_type(name) == provider)
    };
    let calls =
        terraform.stacks.iter().filter(|(logger, _)| is_its_logger(logger)).flat_map(|(_, it)| &it.calls);
    let calls: Vec<_> = calls.filter(|call| rpcs.iter().any(|rpc| call.rpc.starts_with(rpc))).collect();
    // Providers name their functions and files after the resource type.
    let fit = |call: &HungCall| {
        let text: String = call.frames.iter().flat_map(|it| [&*it.function, &it.location]).collect();
        let text = text.to_ascii_lowercase();
        name.split('_').skip(1).filter(|word| text.contains(word)).count()
    };
    let best = calls.iter().map(|call| fit(call)).max()?;
    let mut fitting = calls.into_iter().filter(|call| fit(call) == best).map(|call| &call.frames);
    let first = fitting.next().filter(|frames| !frames.is_empty())?;
    fitting.all(|other| other == first).then(|| first.clone())
}
