//! Packing loses nothing, and dictionaries are shared and freed.

use std::sync::Arc;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::decode::packer::Packer;
use crate::decode::{DecodeHints, Nesting, TemplateInstance};

fn hints(template: u64, object: u64) -> DecodeHints {
    DecodeHints {
        nesting: Nesting::new(1, 9),
        instance: Some(TemplateInstance { template, object }),
    }
}

fn pack(packer: &Packer, template: u64, member: u64) -> Packed<Value> {
    let json = json!({"family": template, "member": member}).to_string();
    Packed::new(Compressed::new(packer, json.as_bytes(), hints(template, member)).unwrap())
}

fn share(a: &Packed<Value>, b: &Packed<Value>) -> bool {
    Arc::ptr_eq(&a.object.dictionary, &b.object.dictionary)
}

#[test]
fn an_object_decodes_whole_or_as_a_view_and_a_misfit_is_an_error() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct View {
        member: u8,
    }
    let packer = Packer::default();
    assert_eq!(pack(&packer, 1, 2).decode().unwrap(), json!({"family": 1, "member": 2}));
    assert_eq!(pack(&packer, 1, 3).decode_as::<View>().unwrap(), View { member: 3 });
    let error = pack(&packer, 1, 300).decode_as::<View>().unwrap_err();
    assert!(error.message().ends_with("at member: invalid value, expected u8"), "{error}");
    assert_eq!(format!("{:?}", pack(&packer, 1, 2)), "Packed { json_bytes: 23, .. }");
}

#[test]
fn a_family_gets_a_dictionary_with_its_second_member() {
    let packer = Packer::default();
    let [single, changed, first, second, third, first_changed] =
        [(1, 1), (1, 1), (2, 1), (2, 2), (2, 3), (2, 1)]
            .map(|(template, member)| pack(&packer, template, member));
    assert!(share(&single, &changed) && share(&single, &first));
    assert!(!share(&first, &second));
    assert!(share(&second, &third) && share(&second, &first_changed));
}

#[test]
fn dictionaries_and_families_go_with_their_objects() {
    let packer = Packer::default();
    let kept = [pack(&packer, 0, 1), pack(&packer, 0, 2)];
    for template in 1..10_000 {
        let members = [1, 2, 3].map(|member| pack(&packer, template, member));
        let dictionary = Arc::downgrade(&members[2].object.dictionary);
        drop(members);
        assert!(dictionary.upgrade().is_none());
    }
    assert!(packer.templates() < 2000);
    assert!(share(&kept[1], &pack(&packer, 0, 3)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 64,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_comes_back(objects in prop::collection::vec(("[abé]{0,30}", 1..4000usize, 0..3u64), 1..6)) {
        let packer = Packer::default();
        let packed: Vec<(String, Packed<Value>)> = (objects.iter().zip(0..))
            .map(|((piece, times, template), member)| {
                let text = piece.repeat(*times);
                let packed = Compressed::new(&packer, text.as_bytes(), hints(*template, member)).unwrap();
                (text, Packed::new(packed))
            })
            .collect();
        for (text, packed) in packed {
            prop_assert_eq!(packed.clone().json().unwrap(), text);
        }
    }
}
