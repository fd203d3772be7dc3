//! The endpoints that calls keep failing to reach. Each is tried once, to learn why.

use rustc_hash::FxHashMap;

use crate::calls::CallStatus;
use crate::process::Process;
use crate::record::{Cause, Connection};
use crate::state::terraform::Terraform;
use crate::state::vertex::Observed;
use crate::time::Moment;

/// A run that fails to reach more than this many has the same trouble with all of them.
const MAX_ENDPOINTS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// With its port, unless that is 443.
    pub host: String,
    /// The pid of the process that calls it, whose variables name any proxy.
    pub caller: i32,
}

#[derive(Debug, Default)]
pub struct Endpoints {
    /// What is wrong with each host: `None` until that is known, and if nothing is.
    pub found: FxHashMap<String, Option<Connection>>,
    pub untried: Vec<Endpoint>,
}

impl Endpoints {
    /// Gives each piece of work whose calls fail with no answer what is known of their endpoint.
    pub fn explain(&mut self, terraform: &mut Terraform, writer: &Process, now: Moment) {
        let Terraform { graph, outside, calls, providers, .. } = terraform;
        for running in graph.running.values_mut() {
            let provider = providers.iter().find(|(name, _)| running.waits_on_provider(name));
            if let Some(caller) = provider.and_then(|(_, program)| program.pid) {
                self.explain_call(calls.status_at(running.id, now), caller, &mut running.observed);
            }
        }
        if outside.stage.uses_backend() {
            self.explain_call(calls.status_at(outside.id(), now), writer.id.pid, &mut outside.observed);
        }
    }

    fn explain_call(&mut self, call: CallStatus, caller: i32, observed: &mut Observed) {
        let Some(api) = call.api else { return };
        let fails = matches!(call.cause, Some(Cause::ApiUnanswered | Cause::ApiFailing)) && api.attempts > 1;
        // The kernel shows a connection that hangs. Only one that fails at once is never seen.
        if !fails || api.status.is_some() || observed.connection.is_some() {
            return;
        }
        let Some(host) = api.host else { return };
        if let Some(found) = self.found.get(&host) {
            observed.connection.clone_from(found);
        } else if self.found.len() < MAX_ENDPOINTS {
            self.found.insert(host.clone(), None);
            self.untried.push(Endpoint { host, caller });
        }
    }
}
