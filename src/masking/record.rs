//! The last pass over a record. It visits every text in it, so a new field is covered from the start.

use serde_json::Value;

use crate::failure::OrLog;
use crate::record::{Advice, Record};
use crate::text::typed;

/// Masks a record, before it is saved, shown or handed on. Masking it again changes nothing.
pub fn hide(record: &mut Record) {
    // The timeline can be long, and its only free text is the vertex.
    let mut timeline = std::mem::take(&mut record.timeline);
    for span in timeline.iter_mut().filter(|span| span.vertex.contains('"')) {
        span.vertex = super::sentence(&span.vertex);
    }
    record.command = super::command(&record.command);
    for change in &mut record.unconfirmed {
        if let Some(id) = change.id.take_if(|id| super::id(id).is_none()) {
            let blockers = record.blockers.iter_mut().filter(|it| it.vertex.as_ref() == Some(&change.vertex));
            let steps = blockers.flat_map(|it| &mut it.next_steps).chain(&mut change.next_steps);
            steps.for_each(|step| leave_out(&id, step));
        }
    }
    if let Some(mut fields) = serde_json::to_value(&*record).or_log("list a record's fields")
        && hide_in("", &mut fields)
        && let Some(masked) = serde_json::from_value(fields).or_log("rebuild a masked record")
    {
        *record = masked;
    }
    record.timeline = timeline;
}

fn leave_out(id: &str, step: &mut Advice) {
    for text in step.command.iter_mut().chain([&mut step.sentence]) {
        *text = text.replace(&typed([id]), "ID").replace(id, "ID");
    }
}

/// Tells whether anything was masked.
fn hide_in(field: &str, value: &mut Value) -> bool {
    let mut has_changed = false;
    match value {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, value)| has_changed |= hide_in(name, value))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| has_changed |= hide_in(field, item)),
        Value::String(text) => {
            let masked = masked(field, text);
            has_changed = masked != *value;
            *value = masked;
        }
        _ => {}
    }
    has_changed
}

fn masked(field: &str, text: &str) -> Value {
    let masked = match field {
        // tfwatch finds runs and files by these.
        "id" | "directory" | "logs" | "file" | "service" => text.to_owned(),
        "at" | "since" | "created" => text.to_owned(),
        _ if field.ends_with("_at") => text.to_owned(),
        "next_steps" | "resume" | "unlock" | "command" | "unit" => super::advice(text),
        "last_output" | "summary" => super::line(text),
        "detail" | "operation" | "code" => super::detail(text),
        _ => super::sentence(text),
    };
    if field == "last_output" && masked.is_empty() { Value::Null } else { Value::String(masked) }
}
