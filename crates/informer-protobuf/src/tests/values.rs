//! One object, from its message to a value.

use std::collections::BTreeMap;

use serde_json::json;
use serde_json::value::RawValue;

use super::*;

const CRD: &str = "apiextensions.k8s.io/v1 CustomResourceDefinition";

/// The `spec` of a CustomResourceDefinition whose one version has this schema.
fn with_schema(schema: &[u8]) -> [Vec<u8>; 1] {
    [message(2, [message(7, [message(4, [bytes(1, schema)])])])]
}

fn schema(records: &[Vec<u8>]) -> Value {
    let mut definition = read(CRD, &with_schema(&records.concat()));
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
}

#[test]
fn the_json_text_has_the_servers_order_and_escapes() {
    let metadata = message(1, [bytes(1, "a"), bytes(2, ""), int(7, 0)]);
    let data = entry(2, "k", "<é>&\"\\\n\u{2028}\u{1}");
    let object = check("v1 ConfigMap", &[metadata, data, entry(3, "b", [0, 255]), int(4, 0)]);
    assert_eq!(
        object.unwrap().to_json().unwrap(),
        r#"{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"a"},"immutable":false,"#
            .to_owned()
            + r#""data":{"k":"\u003cé\u003e\u0026\"\\\n\u2028\u0001"},"binaryData":{"b":"AP8="}}"#
    );
}

#[test]
fn each_byte_that_is_not_utf_8_becomes_one_replacement_character() {
    let object = read("v1 ConfigMap", &[entry(2, "k", b"a\xe2\x82b\xff")]);
    assert_eq!(object["data"]["k"], "a\u{fffd}\u{fffd}b\u{fffd}");
}

#[test]
fn times_have_whole_seconds_or_six_decimals_and_zero_is_null() {
    let time = |number, seconds, nanos| message(number, [int(1, seconds), int(2, nanos)]);
    let metadata = message(1, [time(8, 1_700_000_000, 5), time(9, 253_402_300_799, 0)]);
    let spec = message(2, [bytes(3, []), time(4, -1, 120_000_999)]);
    let lease = read("coordination.k8s.io/v1 Lease", &[metadata, spec]);
    assert_eq!(lease["metadata"]["creationTimestamp"], "2023-11-14T22:13:20Z");
    assert_eq!(lease["metadata"]["deletionTimestamp"], "9999-12-31T23:59:59Z");
    assert_eq!(
        lease["spec"],
        json!({"acquireTime": null, "renewTime": "1969-12-31T23:59:59.120000Z"})
    );
    let too_late = check("v1 Secret", &[message(1, [time(8, 253_402_300_800, 0)])]).unwrap_err();
    assert!(!too_late.is_damage(), "{too_late}");
}

#[test]
fn an_unset_creation_time_is_null_only_before_1_34() {
    let template = [message(2, [message(1, [bytes(8, [])])])];
    let metadata = |minor_version| {
        let object = unchecked("v1 PodTemplate", &template).check(minor_version).unwrap();
        (value_of(&object)["template"]["metadata"].take(), object.fingerprint())
    };
    let (old, new) = (metadata(33), metadata(34));
    assert_eq!((old.0, new.0), (json!({"creationTimestamp": null}), json!({})));
    assert_eq!(old.1, new.1);
    assert_eq!(metadata(u32::MAX).0, json!({}));
}

#[test]
fn an_empty_list_that_json_always_has_is_null() {
    let role = read("rbac.authorization.k8s.io/v1 Role", &[message(2, [bytes(3, "pods")])]);
    assert_eq!(role["rules"], json!([{"verbs": null, "resources": ["pods"]}]));
}

#[test]
fn quantities_ports_inline_fields_and_embedded_json_have_their_own_forms() {
    let quota = read("v1 ResourceQuota", &[message(2, [entry(1, "cpu", bytes(1, "500m"))])]);
    assert_eq!(quota["spec"], json!({"hard": {"cpu": "500m"}}));

    let port = |is_name, name| message(4, [int(1, is_name), int(2, -80), bytes(3, name)]);
    let ports = message(2, [message(1, [port(0, "")]), message(1, [port(1, "web")])]);
    let ports = read("v1 Service", &[ports])["spec"]["ports"].take();
    assert_eq!(ports, json!([{"targetPort": -80}, {"targetPort": "web"}]));

    let volume = message(1, [bytes(1, "v"), message(2, [message(1, [bytes(1, "/srv")])])]);
    let pod = read("v1 Pod", &[message(2, [volume])]);
    assert_eq!(pod["spec"]["volumes"], json!([{"name": "v", "hostPath": {"path": "/srv"}}]));

    let data = message(2, [bytes(1, r#"{ "a": [1, "x <"] }"#)]);
    let revision = check("apps/v1 ControllerRevision", &[data]).unwrap();
    assert_eq!(value_of(&revision)["data"], json!({"a": [1, "x <"]}));
    assert!(revision.to_json().unwrap().contains(r#"{"a":[1,"x \u003c"]}"#));
    assert_eq!(revision.depth(), None);
}

#[test]
fn the_unions_and_floats_of_a_schema_are_as_in_json() {
    let string = || bytes(5, "string");
    assert_eq!(schema(&[message(30, [int(1, 0)])]), json!({"additionalProperties": false}));
    assert_eq!(
        schema(&[message(24, [bytes(2, string())]), message(30, [int(1, 1), bytes(2, string())])]),
        json!({"items": [{"type": "string"}], "additionalProperties": {"type": "string"}})
    );
    assert_eq!(
        schema(&[float(9, 10.0), float(11, -0.5), float(19, 1e21)]),
        json!({"maximum": 10, "minimum": -0.5, "multipleOf": 1e21})
    );
}

#[test]
fn types_read_what_serde_json_would_give_them() {
    #[derive(Debug, Deserialize, PartialEq)]
    enum Strategy {
        Oldest,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(untagged)]
    enum Either {
        Text(String),
        Number(u8),
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Name(String);
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        holder_identity: Name,
        lease_duration_seconds: f64,
        renew_time: Option<String>,
        lease_transitions: Either,
        strategy: Strategy,
        #[serde(flatten)]
        rest: BTreeMap<String, char>,
    }
    #[derive(Deserialize)]
    struct Lease {
        metadata: Box<RawValue>,
        spec: Spec,
    }
    let spec =
        [bytes(1, "a"), int(2, 15), bytes(4, []), int(5, 2), bytes(6, "Oldest"), bytes(7, "b")];
    let records = [message(1, [bytes(1, "l")]), message(2, spec)];
    let object = check("coordination.k8s.io/v1 Lease", &records).unwrap();
    let from_json: Lease = serde_json::from_str(&object.to_json().unwrap()).unwrap();
    let lease = Lease::deserialize(&object).unwrap();
    assert_eq!(lease.metadata.get(), r#"{"name":"l"}"#);
    assert_eq!(lease.spec.lease_transitions, Either::Number(2));
    assert_eq!(lease.spec, from_json.spec);
}

#[test]
fn an_unknown_field_is_an_error_at_any_depth_and_even_if_it_is_zero() {
    for (records, expected) in [
        (bytes(99, "x"), "field 99 of core/v1.Pod"),
        (message(1, [bytes(1, "a"), int(16, 0)]), "field 16 of meta/v1.ObjectMeta"),
        (message(2, [message(2, [float(900, 0.0)])]), "field 900 of core/v1.Container"),
        (message(1, [message(8, [int(3, 1)])]), "field 3 of Time"),
    ] {
        let error = check("v1 Pod", &[records]).unwrap_err();
        assert_eq!(error.to_string(), format!("the protobuf schema table lacks {expected}"));
        assert!(!error.is_damage());
    }
}

#[test]
fn damage_is_an_error_that_says_what_is_wrong() {
    let huge = [&[0x0a][..], &[0xff; 9], &[1]].concat();
    for (records, expected) in [
        (b"\x0a\x05abc".to_vec(), "a field is longer than the message that holds it"),
        (huge, "a field is longer than the message that holds it"),
        (vec![0xff; 11], "a number is too long"),
        (vec![0x0f], "a field has an invalid wire type"),
        (vec![0, 0], "a field has an invalid number"),
        (int(1, 1), "a field has the wrong wire type"),
        ([int(4, 1), int(4, 0)].concat(), "a field is repeated or out of order"),
        (message(2, [bytes(3, "x")]), "a map entry has more than a key and a value"),
    ] {
        let error = check("v1 ConfigMap", &[records]).unwrap_err();
        assert_eq!(error.to_string(), format!("the protobuf is damaged: {expected}"));
        assert!(error.is_damage());
    }
}

#[test]
fn nesting_is_measured_and_is_refused_beyond_100_levels() {
    let nested = |levels| {
        let schema = (0..levels).fold(Vec::new(), |inner, _| bytes(28, inner));
        check(CRD, &with_schema(&schema))
    };
    // The object, `spec`, `versions`, the version, `schema` and `openAPIV3Schema` are six levels.
    assert_eq!(nested(94).unwrap().depth(), Some(100));
    for levels in [95, 20_000] {
        let error = nested(levels).unwrap_err();
        assert_eq!(error.to_string(), "the protobuf has more than 100 levels of nesting");
    }
}

#[test]
fn managed_fields_can_be_removed_and_do_not_count_in_the_fingerprint() {
    let manager = || message(17, [bytes(1, "kubectl"), message(7, [bytes(1, r#"{"f:a":{}}"#)])]);
    let with = [message(1, [bytes(1, "a"), manager(), manager()]), entry(2, "k", "v")];
    let without = [message(1, [bytes(1, "a")]), entry(2, "k", "v")];
    let whole = check("v1 ConfigMap", &with).unwrap();
    assert_eq!(value_of(&whole)["metadata"]["managedFields"][1]["fieldsV1"], json!({"f:a": {}}));
    for records in [&with, &without] {
        let object = unchecked("v1 ConfigMap", records).without_managed_fields().unwrap();
        let object = object.check(34).unwrap();
        assert_eq!(object.bytes(), &without.concat());
        assert_eq!(object.fingerprint(), whole.fingerprint());
    }
}

#[test]
fn the_fingerprint_follows_the_content_and_not_its_layout() {
    let of = |json: &str| fingerprint_of_json(json.as_bytes()).unwrap();
    assert_eq!(of(r#"{"kind":"A","a":1,"b":"\u0078","c":null}"#), of(r#"{ "b":"x", "a":1 }"#));
    let values = r#"0 1 "" "1" true false [] {} [1,2] [2,1] [[1],2] [null] {"a":1,"b":2} {"a":2,"b":1}
        {"a":"b"} {"b":"a"} {"a":{"b":1}} {"b":{"a":1}} {"kind":1} {"managedFields":1}"#;
    let by_fingerprint = values.split_whitespace().map(|it| (of(&format!(r#"{{"x":{it}}}"#)), it));
    assert_eq!(by_fingerprint.collect::<BTreeMap<_, _>>().len(), values.split_whitespace().count());
    assert_eq!(fingerprint_of_json(b"{"), None);
}

#[test]
fn debug_shows_no_content() {
    let object = check("v1 Secret", &[entry(2, "password", "hunter2")]).unwrap();
    assert_eq!(format!("{object:?}"), "Object { kind: core/v1.Secret, .. }");
}
