//! What a record says to people: its reports, and the advice in them.

mod advice;
mod formats;
