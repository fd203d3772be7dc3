//! The plugin SDK's structured logging transport, as in Kubernetes and Helm. Requests and responses
//! are paired by `tf_http_trans_id`, and every header is a field, unmasked.

use crate::calls::event::{ApiRequest, ApiResponse, CallEvent, TextHash};
use crate::calls::message::{Message, status};

pub fn read(message: Message<'_>) -> Option<CallEvent<'_>> {
    if message.after("Sending HTTP Request").is_some() {
        let [id, method, uri, host, body] = message.fields([
            "tf_http_trans_id",
            "tf_http_req_method",
            "tf_http_req_uri",
            "Host",
            "tf_http_req_body",
        ]);
        let pair_key = Some(TextHash::of(id));
        return Some(CallEvent::Request(ApiRequest {
            host,
            body,
            pair_key,
            ..ApiRequest::http(method, uri)
        }));
    }
    message.after("Received HTTP Response")?;
    let [id, code, body] =
        message.fields(["tf_http_trans_id", "tf_http_res_status_code", "tf_http_res_body"]);
    Some(CallEvent::Response(ApiResponse::new(Some(TextHash::of(id)), status(code), body)))
}
