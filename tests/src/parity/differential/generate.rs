//! Random writes, from so few names, keys and values that they often collide.

use fastrand::Rng;
use informer_fake::OnConflict;
use serde_json::{Map, Value, json};

/// Each side replaces these strings with what its own copy of the object has, or had.
pub(super) const UID: &str = "$uid";
pub(super) const VERSION: &str = "$version";
pub(super) const STALE_VERSION: &str = "$stale";
const OTHER_UID: &str = "ffffffff-ffff-4fff-8fff-ffffffffffff";

const ODD_STRINGS: [&str; 10] =
    ["", " a ", "a\nb", "é😀", "<&>\"\\", "null", "1", "a\u{85}b\u{2028}", "\u{7f}\t", "- x: #y"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    ConfigMap,
    Secret,
    Lease,
    Gadget,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Get,
    Create,
    Update,
    Apply(OnConflict),
    MergePatch,
    JsonPatch,
    Delete,
}

#[derive(Debug)]
pub(super) struct Write {
    pub(super) action: Action,
    pub(super) is_status: bool,
    pub(super) manager: &'static str,
    /// It is empty if the server is to generate the name.
    pub(super) name: String,
    /// For a deletion, the preconditions.
    pub(super) body: Value,
}

/// The schema of the custom resource, which has every way of merging and several constraints.
pub(super) fn gadget_schema() -> Value {
    let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let texts = |merging| json!({"type": "object", "additionalProperties": string, "x-kubernetes-map-type": merging});
    let words =
        |merging| json!({"type": "array", "items": string, "x-kubernetes-list-type": merging});
    let ports = json!({
        "type": "array", "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["port", "protocol"],
        "items": {"type": "object", "required": ["port"], "properties": {
            "port": integer, "protocol": {"type": "string", "default": "TCP"},
            "name": string, "note": string,
        }},
    });
    let conditions = json!({
        "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object", "required": ["type"], "properties": {"type": string, "reason": string},
        },
    });
    json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": {
            "size": {"type": "integer", "minimum": 0, "maximum": 9},
            "mode": {"type": "string", "enum": ["on", "off"], "default": "on"},
            "note": {"type": "string", "nullable": true, "maxLength": 5},
            "ports": ports, "tags": words("set"), "args": words("atomic"),
            "limits": texts("granular"), "selector": texts("atomic"),
            "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        }},
        "status": {"type": "object", "properties": {"ready": integer, "conditions": conditions}},
    }})
}

pub(super) struct Generator {
    rng: Rng,
    pub(super) kind: Kind,
    name: String,
    /// One in this many choices is a mistake.
    mistake_odds: u32,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        use Kind::*;
        let kind = [ConfigMap, Gadget, Secret, Gadget, Lease][seed as usize % 5];
        let mut rng = Rng::with_seed(seed);
        let mistake_odds = if rng.bool() { 15 } else { 100 };
        Self { rng, kind, name: format!("seed-{seed}"), mistake_odds }
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// One of `right`, or rarely one of `wrong`.
    fn mostly<T: Clone>(&mut self, right: &[T], wrong: &[T]) -> T {
        let is_mistake = self.one_in(self.mistake_odds);
        self.pick(if is_mistake { wrong } else { right })
    }

    fn text(&mut self) -> Value {
        let text = if self.one_in(5) { self.pick(&ODD_STRINGS) } else { self.pick(&["x", "y"]) };
        self.mostly(&[json!(text)], &[json!(7), json!(null)])
    }

    /// An object with each of these fields, one time in `odds`.
    fn some_of<const N: usize>(&mut self, odds: u32, fields: [(&str, Value); N]) -> Value {
        let chosen = fields.into_iter().filter(|_| self.one_in(odds));
        Value::Object(chosen.map(|(name, value)| (name.to_owned(), value)).collect())
    }

    fn map(&mut self, wrong_keys: &[&str], value: impl Fn(&mut Self) -> Value) -> Value {
        let entry =
            |this: &mut Self| (this.mostly(&["a", "b", "c.d"], wrong_keys).to_owned(), value(this));
        Value::Object((0..self.rng.usize(..3)).map(|_| entry(self)).collect::<Map<_, _>>())
    }

    /// Some of these items, in any order.
    fn list(&mut self, mut items: Vec<Value>) -> Value {
        self.rng.shuffle(&mut items);
        items.truncate(self.rng.usize(..=items.len()));
        items.into()
    }

    /// Like [`list`](Self::list), but rarely with an item twice.
    fn list_with_repeats(&mut self, items: Vec<Value>) -> Value {
        let mut list = self.list(items);
        if let Some(first) = list.get(0).cloned().filter(|_| self.one_in(self.mistake_odds)) {
            list.as_array_mut().unwrap().push(first);
        }
        list
    }

    fn metadata(&mut self) -> Value {
        let long = "x".repeat(64);
        let wrong_keys = ["a b", "-a", "a/b/c", "Example.com/a", "", &long];
        let labels = self.map(&wrong_keys, |this| {
            this.mostly(
                &[json!("x"), json!("y"), json!("")],
                &[json!("a b"), json!(long), json!(1)],
            )
        });
        let annotations = self.map(&wrong_keys, Self::text);
        let second = self.mostly(&["example.com/b"], &["plain", "example.com/a b"]);
        let finalizers = self.list(vec![json!("example.com/a"), json!(second)]);
        let owner = |this: &mut Self, uid: &str| {
            let (name, is_controller) = (this.mostly(&["x", "y"], &[""]), this.one_in(4));
            json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": is_controller})
        };
        let owners = vec![owner(self, "one"), owner(self, "two")];
        let owners = self.list(owners);
        let (uid, version) =
            (self.pick(&[UID, OTHER_UID]), self.pick(&[VERSION, VERSION, STALE_VERSION]));
        let mut metadata = self.some_of(
            4,
            [("labels", labels), ("annotations", annotations), ("finalizers", finalizers)],
        );
        let rare =
            [("ownerReferences", owners), ("uid", json!(uid)), ("resourceVersion", json!(version))];
        extend(&mut metadata, self.some_of(10, rare));
        metadata
    }

    fn data(&mut self) -> Value {
        let wrong_keys = ["a b", "..a", "a/b", ""];
        let texts = self.map(&wrong_keys, Self::text);
        let bytes = self.map(&wrong_keys, |this| json!(this.mostly(&["eA==", "eQ==", ""], &["x"])));
        let is_binary = self.one_in(5);
        let mut fields = match self.kind {
            Kind::Secret => self.some_of(2, [("data", bytes), ("stringData", texts)]),
            _ if is_binary => json!({"binaryData": bytes}),
            _ => json!({"data": texts}),
        };
        let secret_type = json!(self.pick(&["Opaque", "example.com/t", "kubernetes.io/tls", ""]));
        let rare = [("type", secret_type), ("immutable", json!(self.one_in(3)))];
        extend(&mut fields, self.some_of(self.mistake_odds, rare));
        fields
    }

    fn lease_spec(&mut self) -> Value {
        let times = ["2026-01-01T00:00:00.000000Z", "2026-01-01T00:00:01.123456Z"];
        let fields = [
            ("holderIdentity", self.text()),
            ("leaseDurationSeconds", self.mostly(&[json!(15), json!(30)], &[json!(0), json!("1")])),
            ("leaseTransitions", json!(self.mostly(&[0, 1], &[-1]))),
            ("renewTime", json!(self.mostly(&times, &["2026-01-01T00:00:00Z"]))),
        ];
        self.some_of(2, fields)
    }

    fn gadget_spec(&mut self) -> Value {
        let port = |this: &mut Self, mut port: Value| {
            let fields = [("name", this.text()), ("note", this.text())];
            extend(&mut port, this.some_of(2, fields));
            port
        };
        let ports = [json!({"port": 1}), json!({"port": 1, "protocol": "UDP"}), json!({"port": 2})];
        let ports = ports.map(|keys| port(self, keys)).into();
        let words = || vec![json!("p"), json!("q"), json!("r")];
        let free = self.map(&["any key"], |this| {
            this.pick(&[json!(1), json!(0.5), json!([1]), json!({"a": 1}), json!({"b": {"c": 2}})])
        });
        let fields = [
            ("size", self.mostly(&[json!(1), json!(2)], &[json!(10), json!("1"), json!(null)])),
            ("mode", json!(self.mostly(&["on", "off"], &["other"]))),
            ("note", self.mostly(&[json!("x"), json!("é😀é😀é"), json!(null)], &[json!("longer")])),
            ("ports", self.list_with_repeats(ports)),
            ("tags", self.list_with_repeats(words())),
            ("args", self.list_with_repeats(words())),
            ("limits", self.map(&["any key"], Self::text)),
            ("selector", self.map(&["any key"], Self::text)),
            ("free", free),
        ];
        let mut spec = self.some_of(3, fields);
        extend(&mut spec, self.some_of(self.mistake_odds, [("unknown", json!(1))]));
        spec
    }

    fn gadget_status(&mut self) -> Value {
        let conditions = ["A", "B", "C"].map(|name| json!({"type": name, "reason": self.text()}));
        let ready = self.mostly(&[json!(1), json!(2)], &[json!("1")]);
        let conditions = self.list_with_repeats(conditions.into());
        self.some_of(1, [("ready", ready), ("conditions", conditions)])
    }

    fn object(&mut self, is_status: bool) -> Value {
        let mut object = match self.kind {
            Kind::ConfigMap | Kind::Secret => self.data(),
            Kind::Lease => json!({"spec": self.lease_spec()}),
            Kind::Gadget => {
                let (spec, status) =
                    (("spec", self.gadget_spec()), ("status", self.gadget_status()));
                let (main, other) = if is_status { (status, spec) } else { (spec, status) };
                let mut object = self.some_of(6, [other]);
                object[main.0] = main.1;
                object
            }
        };
        object["metadata"] = self.metadata();
        object
    }

    /// Turns some values of a merge patch into nulls, which remove them.
    fn add_removals(&mut self, patch: &mut Value) {
        for (_, value) in patch.as_object_mut().into_iter().flatten() {
            match self.one_in(6) {
                true => *value = Value::Null,
                false => self.add_removals(value),
            }
        }
    }

    /// An operation on one of the values of a random object.
    fn json_operation(&mut self, is_status: bool) -> Value {
        let (mut path, mut value) = (String::new(), self.object(is_status));
        while path.is_empty() || path == "/metadata" || self.rng.bool() {
            let children: Vec<_> = value.as_object().into_iter().flatten().collect();
            if children.is_empty() {
                break;
            }
            let (name, child) = self.pick(&children);
            path = format!("{path}/{}", name.replace('/', "~1"));
            value = child.clone();
        }
        if path == "/metadata" {
            (path, value) = ("/metadata/finalizers".to_owned(), json!([]));
        }
        if let Some(item) =
            value.get(0).cloned().filter(|_| path.starts_with("/s") && self.rng.bool())
        {
            return json!({"op": "add", "path": format!("{path}/-"), "value": item});
        }
        let op = self.pick(&["add", "add", "add", "replace", "remove", "test"]);
        json!({"op": op, "path": path, "value": value})
    }

    pub(super) fn write(&mut self) -> Write {
        use Action::*;
        let (fail, force) = (Apply(OnConflict::Fail), Apply(OnConflict::Force));
        let action = self.pick(&[
            Get, Create, Create, Update, Update, fail, fail, fail, fail, force, force, force,
            MergePatch, MergePatch, MergePatch, JsonPatch, JsonPatch, Delete,
        ]);
        let has_status =
            self.kind == Kind::Gadget && !matches!(action, Get | Create | Update | Delete);
        let is_status = has_status && self.one_in(3);
        let (long, longest) = ("n".repeat(254), format!("{:n<253}", self.name));
        let wrong_names = ["Upper", "a_b", "-a", "a b", "a%b", "é", &long, &longest];
        let name = self.name.clone();
        let mut name = self.mostly(&[&*name], &wrong_names).to_owned();
        let mut body = self.object(is_status);
        match action {
            Create if self.one_in(3) => {
                let long = format!("{}-", "g".repeat(70));
                let prefix = self.mostly(&["g-", "g", &long], &["G-", "g.", "g_-", ""]);
                (body["metadata"]["generateName"], name) = (json!(prefix), String::new());
            }
            Update if !self.one_in(4) => body["metadata"]["resourceVersion"] = VERSION.into(),
            // A server stores these for a custom resource, and never shows them. The next write then
            // makes a new version even if it changes nothing.
            Apply(_) if self.kind == Kind::Gadget => {
                let metadata = body["metadata"].as_object_mut().unwrap();
                metadata.retain(|_, value| ![json!({}), json!([])].contains(value));
            }
            MergePatch => {
                let mut metadata = body["metadata"].take();
                self.add_removals(&mut body);
                self.add_removals(&mut metadata);
                body["metadata"] = metadata;
            }
            JsonPatch => {
                body = (0..self.rng.usize(1..3)).map(|_| self.json_operation(is_status)).collect();
            }
            Delete => {
                let uid = json!(self.pick(&[UID, OTHER_UID]));
                let version = json!(self.pick(&[VERSION, STALE_VERSION]));
                body = self.some_of(3, [("uid", uid), ("resourceVersion", version)]);
            }
            _ => {}
        }
        Write { action, is_status, manager: self.pick(&["one", "two", "three"]), name, body }
    }
}

fn extend(object: &mut Value, more: Value) {
    let Value::Object(more) = more else { return };
    object.as_object_mut().unwrap().extend(more);
}
