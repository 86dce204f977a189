//! A key keeps its parts, and its text parses back to an equal key.
#![no_main]

use informer_core::Key;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let parsed = Key::from(text);
    assert_eq!(parsed.as_str(), text);
    let rebuilt = Key::namespaced(parsed.namespace().unwrap_or(""), parsed.name());
    assert_eq!(rebuilt.in_cluster(parsed.cluster().unwrap_or("")), parsed);

    let [cluster, namespace, name] = text.splitn(3, ';').collect::<Vec<_>>()[..] else { return };
    let key = Key::namespaced(namespace, name).in_cluster(cluster);
    let part = |part: &'_ str| (!part.is_empty()).then(|| part.to_owned());
    let parts = |key: &Key| {
        (key.cluster().map(String::from), key.namespace().map(String::from), key.name().to_owned())
    };
    assert_eq!(parts(&key), (part(cluster), part(namespace), name.to_owned()));
    let back = Key::from(key.as_str());
    assert_eq!(back, key);
    assert!(text.contains(['|', '/']) || parts(&back) == parts(&key));
});
