//! An object's header and value are those that serde_json finds, from a list and from a watch.
#![no_main]

use informer_fuzz::*;

libfuzzer_sys::fuzz_target!(|object: &[u8]| {
    let listed = run(Answer::List, &[br#"{"items":["#, object, b"]}"].concat(), &[usize::MAX]);
    let event = [b"{\n\"type\":\"ADDED\",\"object\":", object, b"}\n"].concat();
    let watched = run(Answer::Watch, &event, &[usize::MAX]);
    let Some((header, value)) = plain_json(object).and_then(|v| Some((header_of(&v)?, v))) else {
        return;
    };
    for outcome in [listed, watched] {
        let [(found, stored)] = &outcome.store.into_values().collect::<Vec<_>>()[..] else {
            panic!("not one object after {:?}", outcome.events)
        };
        assert_eq!(*found, header.clone().with_fingerprint(found.fingerprint().unwrap()));
        assert_eq!(*stored, without_managed_fields(value.clone()));
    }
});
