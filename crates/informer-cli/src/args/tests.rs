//! Command lines, right and wrong.

use super::*;

fn parse(line: &str) -> Result<Args, clap::Error> {
    Args::read(["informer"].into_iter().chain(line.split(' ')))
}

#[test]
fn resources_and_names_are_written_as_for_kubectl() {
    for (line, expected, has_many) in [
        ("po,svc web", "po:web svc:web", true),
        ("get cm a b -w", "cm:a cm:b", false),
        ("cm get", "cm:get", false),
        ("cm/a cm/b", "cm:a cm:b", false),
        ("get cm/a svc/b", "cm:a svc:b", true),
        ("cm/a,svc/b", "cm:a svc:b", true),
        ("po,deploy/web", "po: deploy:web", true),
        ("clusterrole/a,b", "clusterrole:a,b", false),
        ("wait po --all --for=delete", "po:", false),
    ] {
        let Args { targets, all, .. } = parse(line).unwrap();
        let show = |it: &Target| format!("{}:{}", it.resource, it.name.as_deref().unwrap_or(""));
        assert_eq!(targets.list.iter().map(show).collect::<Vec<_>>().join(" "), expected);
        assert_eq!((targets.has_many_resources, all), (has_many, false), "{line}");
    }
}

#[test]
fn durations_need_a_unit_and_cannot_be_negative() {
    for (text, millis) in [("0", 0), ("500ms", 500), ("1.5s", 1500), ("1m30s", 90_000)] {
        assert_eq!(duration(text), Ok(Duration::from_millis(millis)));
    }
    for text in ["", "5", "-1s", "soon"] {
        assert!(duration(text).is_err(), "{text}");
    }
}

#[test]
fn contradictions_are_refused() {
    for line in [
        "pods -A -n a",
        "pods --all",
        "--once",
        "get",
        "wait pods",
        "pods -l a===",
        "pods --timeout 5s",
        "--demo -A",
        "--demo pods",
        "deploy/web other",
        "pods,",
        "deploy/",
        "pods --once --until gone",
        "pods --once --changes-only",
        "--all --until gone",
        "pods --namespaced",
        "pods -o json -L app",
    ] {
        assert_eq!(parse(line).unwrap_err().exit_code(), 2, "{line}");
    }
}

#[test]
fn a_bad_expression_is_marked_at_its_place() {
    // `^` stands before the character that is marked.
    for (flag, marked, message) in [
        ("-o", "^jsn", "expected table"),
        ("-o", "json^=x", "unexpected '='"),
        ("-o", "^go-template={{.}}", "use jsonpath="),
        ("-o", "jsonpath=^.a", "in braces"),
        ("-o", "jsonpath={.a^", "expected `}`"),
        ("-o", "jsonpath={^a}", "expected a path"),
        ("-o", "jsonpath={^end}", "no `range`"),
        ("-o", "jsonpath={^\"a}", "not closed"),
        ("-o", "jsonpath={\"^\\q\"}", "unknown escape"),
        ("-o", "jsonpath={^.items[0].a}", "no list to pick from"),
        ("-o", "jsonpath={.a[^x]}", "expected an index"),
        ("-o", "jsonpath={.a[::^0]}", "above 0"),
        ("-o", "jsonpath={.a[?(@.b^='c')]}", "=="),
        ("-o", "jsonpath={.a[?(@.b==^c)]}", "a quoted text"),
        ("-o", "jsonpath={.a[?(^@.b[*]==1)]}", "single values"),
        ("-o", "jsonpath={..a..b^..c}", "at most twice"),
        ("-o", "custom-columns=A:.a,B^", "expected `:`"),
        ("--until", "^ready", "expected exists"),
        ("--until", "gone^=x", "unexpected '='"),
        ("--until", "condition=^", "the type of a condition"),
        ("--until", "jsonpath={.a}=^", "expected a value"),
        ("--until", "jsonpath={.a}=^=1", "one `=`"),
        ("--ignore", "a^[b", "not closed"),
        ("--ignore", "a^,b", "repeat --ignore"),
        ("--ignore", "a[^?(@.b)]", "as the table prints it"),
    ] {
        let (text, indent) = (marked.replace('^', ""), " ".repeat(marked.find('^').unwrap()));
        let error = parse(&format!("pods {flag} {text}")).unwrap_err();
        let (code, error) = (error.exit_code(), error.to_string());
        let is_marked = error.contains(&format!("\n  {text}\n  {indent}^\n"));
        assert!(code == 2 && is_marked && error.contains(message), "{marked}: {error}");
    }
}

#[test]
fn managed_fields_are_kept_only_for_output_that_reads_them() {
    for (flags, expected) in [
        ("-o table", true),
        ("-o json", true),
        ("-o json --once", false),
        ("-o name", false),
        ("-o name --until condition=Ready", false),
        ("-o jsonpath={.kind}", false),
        ("-o jsonpath={.metadata.managedFields[*].manager}", true),
    ] {
        let args = parse(&format!("pods {flags}")).unwrap();
        assert_eq!(args.needs_managed_fields(), expected, "{flags}");
    }
}
