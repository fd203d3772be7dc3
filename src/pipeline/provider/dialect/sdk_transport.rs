//! The plugin SDK's structured logging transport, as in Kubernetes and Helm. Requests and responses
//! are paired by `tf_http_trans_id`, and every header is a field, unmasked.

use crate::pipeline::provider::allow;
use crate::pipeline::provider::line::{Line, status};
use crate::pipeline::provider::signal::{Request, Response, Signal, Ticket};

pub fn read(line: Line<'_>) -> Option<Signal<'_>> {
    if line.after("Sending HTTP Request").is_some() {
        let [id, method, uri, host, body] = line.fields([
            "tf_http_trans_id",
            "tf_http_req_method",
            "tf_http_req_uri",
            "Host",
            "tf_http_req_body",
        ]);
        let ticket = Some(Ticket::of(id));
        return Some(Signal::Request(Request { host, body, ticket, ..Request::http(method, uri) }));
    }
    line.after("Received HTTP Response")?;
    let [id, code, body] = line.fields(["tf_http_trans_id", "tf_http_res_status_code", "tf_http_res_body"]);
    let status = status(code);
    let code = (status >= Some(400)).then(|| allow::code_in(body)).flatten();
    Some(Signal::Response(Response { ticket: Some(Ticket::of(id)), status, code, account: None }))
}
