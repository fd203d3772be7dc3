//! The live view, the estimate and history.
