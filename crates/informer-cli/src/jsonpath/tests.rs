//! The cases that the comparison with a real kubectl, in `tests/`, cannot cover.

use super::*;
use crate::cursor::Cursor;
use crate::json::Json;

fn fill(template: &str, object: &str) -> String {
    let mut out = Vec::new();
    let template = Template::parse(&mut Cursor::new(template)).unwrap();
    template.write(&mut out, Json::new(object)).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn numbers_are_printed_as_the_server_wrote_them() {
    assert_eq!(fill("{.n[*]}", r#"{"n":[18446744073709551617,1.0]}"#), "18446744073709551617 1.0");
}

#[test]
fn a_name_stays_a_name_whatever_characters_it_has() {
    let object = r#"{"a\"]":1,"b.c":2,"語":3,"\\":4}"#;
    assert_eq!(fill(r#"{['a"]']}{['b.c']}{.b\.c}{.語}{.\\}"#, object), "12234");
}

#[test]
fn a_path_that_does_not_fit_the_object_finds_nothing() {
    assert_eq!(fill("<{.a[5]}{.a.b}{.s[0]}{.a[?(@.x>1)]}>", r#"{"a":[{"x":"y"}],"s":"t"}"#), "<>");
}

#[test]
fn a_descent_stops_at_a_hundred_levels() {
    let nested = format!("{}1{}", r#"{"x":0,"a":"#.repeat(5000), "}".repeat(5000));
    assert_eq!(fill("{..x}", &nested), ["0"; 100].join(" "));
}

#[test]
fn no_part_of_a_template_makes_the_parser_panic() {
    let text = r#"é{range ..a['é',-1:2:1][?(@.b[0]!="\u00e9")].*}{.c\.d}{"\n"}{end}"#;
    assert!(Template::parse(&mut Cursor::new(text)).is_ok());
    let places: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    for (index, start) in places.iter().enumerate() {
        for end in &places[index..] {
            let cut = format!("{}{}", &text[..*start], &text[*end..]);
            if let Err(error) = Template::parse(&mut Cursor::new(&cut)) {
                assert!(error.ends_with('^'), "{error}");
            }
        }
    }
}
