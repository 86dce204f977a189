//! Protobuf on a real server: it gives what JSON gives, and gives way to JSON where it cannot.

mod fallback;
mod objects;
mod relay;
mod requests;
mod same_values;

use informer_http::{Informer, WireFormat};

/// The format of an informer's only source, and the reason for it.
fn format<T: Send + Sync + 'static>(informer: &Informer<T>) -> (Option<WireFormat>, String) {
    let status = informer.status();
    let source = &status.sources()[0];
    (source.format(), source.format_reason().unwrap_or_default().to_owned())
}
