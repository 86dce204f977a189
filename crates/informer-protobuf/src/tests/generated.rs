//! Random objects of every kind in the table, whole and damaged.

use fastrand::Rng;
use serde_json::{Map, json};

use super::*;
use crate::table::{self, Field, Message, Shape, Type};

fn kinds() -> impl Iterator<Item = Kind> {
    let lines = include_str!("../schema.txt").lines();
    lines.filter(|line| !line.starts_with([' ', '#']) && !line.ends_with("wrapper")).filter_map(
        |line| {
            let (name, api_version) = line.split_once(' ')?;
            Some(Kind::find(api_version, name.rsplit_once('.')?.1).unwrap())
        },
    )
}

/// Writes random values both as protobuf and as the JSON that is expected of it.
struct Generator(Rng);

impl Generator {
    fn object(&mut self, message: &Message, depth: u32) -> (Vec<u8>, Map<String, Value>) {
        let (mut wire, mut members) = (Vec::new(), Map::new());
        if let Some((api_version, kind)) = message.kind {
            members.insert("kind".into(), kind.into());
            members.insert("apiVersion".into(), api_version.into());
        }
        for field in &message.fields {
            // Deeper messages have fewer fields, so that a recursive one ends.
            let is_set = depth < 9 && self.0.u32(..=depth) < 2;
            let written = is_set.then(|| self.field(field, depth)).map(|(records, value)| {
                wire.extend(records);
                value
            });
            let is_zero =
                |value: &Value| [json!(null), json!(""), json!(0), json!(false)].contains(value);
            match written.filter(|value| !(field.omit_empty && is_zero(value))) {
                Some(Value::Object(inline)) if field.shape == Shape::Inline => {
                    members.extend(inline)
                }
                Some(value) => _ = members.insert(field.name.into(), value),
                None if field.null_in.contains(&34) => {
                    _ = members.insert(field.name.into(), Value::Null)
                }
                None => {}
            }
        }
        (wire, members)
    }

    fn field(&mut self, &Field { number, shape, of, .. }: &Field, depth: u32) -> (Vec<u8>, Value) {
        let (mut wire, count) = (Vec::new(), self.0.usize(1..=2));
        let value = match shape {
            Shape::One | Shape::Inline => return self.value(number, of, depth),
            Shape::List => Value::from_iter((0..count).map(|_| {
                let (record, value) = self.value(number, of, depth);
                wire.extend(record);
                value
            })),
            Shape::Map => Value::from_iter(["", "é"][..count].iter().map(|key| {
                let (record, value) = self.value(2, of, depth);
                wire.extend(message(number, [bytes(1, key), record]));
                (*key, value)
            })),
        };
        (wire, value)
    }

    fn value(&mut self, number: u32, of: Type, depth: u32) -> (Vec<u8>, Value) {
        let text = self.0.choice(["", "a", "<\"é\n"]).unwrap();
        let whole = self.0.choice([0, 1, -1, 300, i64::MAX]).unwrap();
        match of {
            Type::String => (bytes(number, text), text.into()),
            Type::Int => (int(number, whole), whole.into()),
            Type::Bool => (int(number, whole & 1), (whole & 1 == 1).into()),
            Type::Float => (float(number, 2.5), json!(2.5)),
            Type::Bytes => (bytes(number, [251, 255]), "+/8=".into()),
            Type::Json => (bytes(number, r#"{"a":[null]}"#), json!({"a": [null]})),
            Type::Time => (message(number, [int(1, 86_400)]), "1970-01-02T00:00:00Z".into()),
            Type::MicroTime => {
                (message(number, [int(2, 1000)]), "1970-01-01T00:00:00.000001Z".into())
            }
            Type::IntOrString => (message(number, [int(1, 1), bytes(3, text)]), text.into()),
            Type::Message(index) => {
                let (wire, members) = self.object(table::message(index), depth + 1);
                (bytes(number, wire), members.into())
            }
            Type::Wrapper(index) => {
                let field = self.0.choice(&table::message(index).fields).unwrap();
                let (wire, value) = self.field(field, depth);
                (bytes(number, wire), value)
            }
        }
    }
}

#[test]
fn random_objects_of_every_kind_read_as_they_were_written() {
    assert!(kinds().count() > 100);
    for (kind, seed) in kinds().flat_map(|kind| (0..20).map(move |seed| (kind, seed))) {
        let (wire, expected) = Generator(Rng::with_seed(seed)).object(kind.message(), 0);
        let object = Unchecked::new(kind, wire.into()).check(34).unwrap();
        assert_eq!(value_of(&object), Value::from(expected), "{kind:?} with seed {seed}");
    }
}

#[test]
fn a_changed_byte_gives_an_error_or_an_object_that_reads_the_same_in_every_way() {
    let (mut generator, mut outcomes) = (Generator(Rng::with_seed(1)), [0, 0]);
    for kind in kinds() {
        let (wire, _) = generator.object(kind.message(), 0);
        for _ in 0..40 {
            let mut changed = wire.clone();
            if let Some(byte) = generator.0.choice(&mut changed) {
                *byte ^= 1 << generator.0.u8(..8);
            }
            let object = Unchecked::new(kind, changed.into()).without_managed_fields();
            let object = object.and_then(|object| object.check(34));
            outcomes[usize::from(object.is_ok())] += 1;
            object.iter().for_each(|object| _ = value_of(object));
        }
    }
    assert!(outcomes.iter().all(|count| *count > 500), "{outcomes:?}");
}
