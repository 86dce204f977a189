//! A selector's text parses back to the same selector, and one that is refused says where.
#![no_main]

use informer_core::Selector;

fn check(selector: &Selector, label: &str) {
    let text = selector.to_string();
    assert_eq!(text.parse::<Selector>().as_ref().ok(), Some(selector), "{text:?}");
    selector.matches(|key| (key.len() % 2 == 1).then_some(label));
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Selector>() {
        Ok(selector) => check(&selector, text.rsplit(['=', '<', '>']).next().unwrap()),
        Err(error) => assert!(error.message().contains(" at column "), "{error}"),
    }
    let mut words = text.split(';');
    if let (Some(key), Some(operator)) = (words.next(), words.next())
        && let Ok(selector) = Selector::from_expressions([(key, operator, words.clone())])
    {
        check(&selector, words.next().unwrap_or(""));
    }
});
