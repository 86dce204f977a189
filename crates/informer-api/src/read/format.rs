//! Which format one source asks for. It asks for protobuf until that fails, and from then on for
//! JSON.

use std::sync::Arc;

use informer_core::internal::RetryAtOnce;
use informer_core::{Error, ErrorKind, WireFormat};
use informer_protobuf::MEDIA_TYPE;
use parking_lot::Mutex;

use crate::Collection;
use crate::collection::JSON;

#[derive(Default)]
pub(super) struct Format(Mutex<State>);

#[derive(Default)]
struct State {
    json_only: bool,
    /// The format in use and the reason for it, or `None` until the server has answered.
    status: Option<(WireFormat, Arc<str>)>,
}

impl Format {
    pub(super) fn new(collection: &Collection, force_json: bool) -> Self {
        let format = Self::default();
        if force_json {
            format.use_json("the settings force it");
        } else if !collection.has_protobuf() {
            format.use_json("the protobuf schema table has only Kubernetes' built-in types");
        }
        format
    }

    pub(super) fn status(&self) -> Option<(WireFormat, Arc<str>)> {
        self.0.lock().status.clone()
    }

    /// The media types to ask for, best first.
    pub(super) fn media_types(&self) -> &'static [&'static str] {
        if self.0.lock().json_only { &[JSON] } else { &[MEDIA_TYPE, JSON] }
    }

    /// Records the format of a successful answer. A JSON answer may come from a proxy, or from one
    /// server of several, so the next request still asks for protobuf.
    pub(super) fn note_answer(&self, is_protobuf: bool) {
        let (format, reason) = match is_protobuf {
            true => (WireFormat::Protobuf, "the server answers in protobuf"),
            false => (WireFormat::Json, "the server answers in JSON when it is asked for protobuf"),
        };
        let mut state = self.0.lock();
        if !state.json_only {
            state.status = Some((format, reason.into()));
        }
    }

    /// Takes the error of a request. If the server refused protobuf or its `Status` was unreadable,
    /// this changes to JSON and marks the error so that the request is made again.
    pub(super) fn note_failure(&self, error: Error) -> Error {
        let reason = match (error.extension::<informer_protobuf::Error>(), error.code()) {
            (Some(unreadable), _) => unreadable.to_string(),
            (None, Some(406)) => "the server refuses a request for protobuf".to_owned(),
            _ => return error,
        };
        if self.use_json(&reason) { error.with_extension(RetryAtOnce) } else { error }
    }

    /// Takes the error that ended a body in protobuf. If the bytes were unreadable, this changes to
    /// JSON. Damage is reported like any failure. For something that the schema table lacks, the
    /// error is marked so that the request is made again.
    pub(super) fn note_body_failure(&self, error: Error) -> Error {
        let cause = error.extension::<informer_protobuf::Error>();
        let table_lacks_it = cause.is_some_and(|cause| !cause.is_damage());
        let has_changed = error.kind() == ErrorKind::Undecodable && self.use_json(error.message());
        if has_changed && table_lacks_it { error.with_extension(RetryAtOnce) } else { error }
    }

    /// Returns false if JSON was the only format already.
    fn use_json(&self, reason: &str) -> bool {
        let mut state = self.0.lock();
        let changes = !state.json_only;
        if changes {
            *state = State { json_only: true, status: Some((WireFormat::Json, reason.into())) };
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use informer_protobuf::Unchecked;

    use super::*;
    use crate::decode::unreadable;

    const BOTH: &[&str] = &[MEDIA_TYPE, JSON];

    fn of_pods() -> Format {
        Format::new(&Collection::new("v1", "pods"), false)
    }

    fn in_use(format: &Format) -> Option<WireFormat> {
        format.status().map(|(format, _)| format)
    }

    fn error_from(body: &'static [u8]) -> Error {
        unreadable(Unchecked::from_body(&body.into()).unwrap_err())
    }

    fn is_retried(error: Error) -> bool {
        error.extension::<RetryAtOnce>().is_some()
    }

    #[test]
    fn an_answer_in_json_is_shown_but_protobuf_is_still_asked_for() {
        let format = of_pods();
        assert_eq!(in_use(&format), None);
        for (is_protobuf, shown) in [(true, WireFormat::Protobuf), (false, WireFormat::Json)] {
            format.note_answer(is_protobuf);
            assert_eq!((in_use(&format), format.media_types()), (Some(shown), BOTH));
        }
    }

    #[test]
    fn a_refusal_or_an_unreadable_status_is_retried_once_as_json() {
        let status = |code| Error::new(ErrorKind::Invalid, "refused").with_code(code);
        let format = of_pods();
        assert!(!is_retried(format.note_failure(status(400))) && format.media_types() == BOTH);
        for error in [status(406), error_from(b"damaged")] {
            let format = of_pods();
            assert!(is_retried(format.note_failure(error.clone())));
            assert!(!is_retried(format.note_failure(error)) && format.media_types() == [JSON]);
        }
    }

    #[test]
    fn any_unreadable_body_changes_to_json_but_only_an_unknown_part_is_retried_at_once() {
        let unknown_kind = error_from(b"k8s\0\x0a\x07\x0a\x02v1\x12\x01X");
        for (error, retried) in [(unknown_kind, true), (error_from(b"damaged"), false)] {
            let format = of_pods();
            assert_eq!(is_retried(format.note_body_failure(error.clone())), retried);
            assert!(!is_retried(format.note_body_failure(error)));
            format.note_answer(true);
            assert_eq!(
                (in_use(&format), format.media_types()),
                (Some(WireFormat::Json), &[JSON][..])
            );
        }
        let format = of_pods();
        format.note_body_failure(Error::new(ErrorKind::Transport, "reset"));
        assert_eq!(format.media_types(), BOTH);
    }
}
