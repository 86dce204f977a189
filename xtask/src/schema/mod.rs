//! `cargo xtask schema`: generates the schema table of `informer-protobuf` from the struct tags of
//! Kubernetes' Go types. That crate's `table.rs` describes the format.

mod go;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use self::go::{Declaration, Field, Name, Package, Type};

const TABLE: &str = "crates/informer-protobuf/src/schema.txt";
const META: &str = "k8s.io/apimachinery/pkg/apis/meta/v1";
/// The folders that hold one folder for each API group, with one package for each version.
const API_FOLDERS: [&str; 3] =
    ["k8s.io/api", "k8s.io/apiextensions-apiserver/pkg/apis", "k8s.io/kube-aggregator/pkg/apis"];

/// Fields whose JSON has changed since Kubernetes 1.25 while their protobuf has not, with the minor
/// versions that write `null` when the field is unset. They were found by comparing the struct tags
/// of each release.
const NULL_IN_SOME_VERSIONS: [(&str, &str, &str); 8] = [
    ("ObjectMeta", "creationTimestamp", "..34"),
    ("PodCertificateRequestSpec", "stubPKCS10Request", "36.."),
    ("ResourceSliceSpec", "devices", "..35"),
    ("DeviceRequestAllocationResult", "adminAccess", "..34"),
    ("PodFailurePolicyOnExitCodesRequirement", "containerName", "..31"),
    ("PodFailurePolicyRule", "onExitCodes", "..31"),
    ("PodFailurePolicyRule", "onPodConditions", "..31"),
    ("ValidatingAdmissionPolicySpec", "variables", "..29"),
];

/// `root` is the folder that holds `k8s.io`, and `version` is the release that it is of.
pub(crate) fn write(root: &Path, version: &str) -> Result<()> {
    let table = format!(
        "# Generated from the Go types of Kubernetes {version} by `cargo xtask schema`. Do not edit.\n{}",
        generate(root)?
    );
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(TABLE);
    fs::write(path, table).with_context(|| format!("cannot write {TABLE}"))
}

fn generate(root: &Path) -> Result<String> {
    let mut table = Table { root, packages: BTreeMap::new(), messages: BTreeMap::new() };
    for folder in API_FOLDERS {
        for group in subfolders(root, folder)? {
            for package in subfolders(root, &group)? {
                table.add_kinds(&package)?;
            }
        }
    }
    for (kind, api_version) in [("Status", "v1"), ("PartialObjectMetadata", "meta.k8s.io/v1")] {
        table.add_kind(&Name { package: META.to_owned(), name: kind.to_owned() }, api_version)?;
    }
    let message = |(name, Message { note, fields })| format!("{name}{note}\n{fields}");
    Ok(table.messages.into_iter().map(message).collect())
}

fn subfolders(root: &Path, folder: &str) -> Result<Vec<String>> {
    let unreadable = || format!("cannot read {}", root.join(folder).display());
    let mut found = Vec::new();
    for entry in fs::read_dir(root.join(folder)).with_context(unreadable)? {
        let entry = entry?;
        if entry.path().is_dir() {
            found.push(format!("{folder}/{}", entry.file_name().to_string_lossy()));
        }
    }
    Ok(found)
}

#[derive(Default)]
struct Message {
    /// What follows the name on the message's first line.
    note: String,
    fields: String,
}

struct Table<'a> {
    root: &'a Path,
    packages: BTreeMap<String, Package>,
    messages: BTreeMap<String, Message>,
}

impl Table<'_> {
    fn package(&mut self, path: &str) -> Result<&Package> {
        if !self.packages.contains_key(path) {
            self.packages.insert(path.to_owned(), Package::load(self.root, path)?);
        }
        Ok(&self.packages[path])
    }

    fn declaration(&mut self, name: &Name) -> Result<Declaration> {
        let declaration = self.package(&name.package)?.types.get(&name.name).cloned();
        declaration.with_context(|| format!("{} has no type {}", name.package, name.name))
    }

    /// Adds the package's kinds that can be listed.
    fn add_kinds(&mut self, path: &str) -> Result<()> {
        let package = self.package(path)?;
        let version = path.rsplit('/').next().unwrap_or(path);
        let Some(group) = package.group.as_ref().filter(|_| version.starts_with('v')) else {
            return Ok(());
        };
        let api_version = format!("{group}/{version}");
        let has = |name: &str, part: &str| {
            let is_part = |field: &Field| matches!(&field.of, Type::Named(of) if of.name == part);
            matches!(package.types.get(name), Some(Declaration::Struct(all)) if all.iter().any(is_part))
        };
        let is_listed =
            |name: &&String| has(name, "ObjectMeta") && has(&format!("{name}List"), "ListMeta");
        let kinds: Vec<_> = package.types.keys().filter(is_listed).cloned().collect();
        for name in kinds {
            let list = Name { package: path.to_owned(), name: format!("{name}List") };
            let kind = Name { package: path.to_owned(), name };
            // The readers of lists and of `managedFields` rely on these numbers.
            for (holder, field, number) in
                [(&list, "metadata", "1"), (&list, "items", "2"), (&kind, "metadata", "1")]
            {
                let is_it = |found: &Field| {
                    found.tag("json").first() == Some(&field)
                        && found.tag("protobuf").get(1) == Some(&number)
                };
                let found = matches!(self.declaration(holder)?, Declaration::Struct(all) if all.iter().any(is_it));
                ensure!(found, "{field} is not field {number} of {}", short_name(holder));
            }
            self.add_kind(&kind, api_version.trim_start_matches('/'))?;
        }
        Ok(())
    }

    fn add_kind(&mut self, name: &Name, api_version: &str) -> Result<()> {
        let name = self.named_type(name)?;
        self.messages.entry(name).or_default().note = format!(" {api_version}");
        Ok(())
    }

    /// The table's word for a type. The messages that it needs are added.
    fn type_word(&mut self, of: &Type) -> Result<String> {
        Ok(match of {
            Type::Named(name) => self.named_type(name)?,
            Type::Pointer(inner) => self.type_word(inner)?,
            Type::Slice(inner) if **inner == Type::Basic("byte".into()) => "bytes".into(),
            Type::Slice(inner) => format!("[]{}", self.type_word(inner)?),
            Type::Map(inner) => format!("{{}}{}", self.type_word(inner)?),
            Type::Basic(name) => match &name[..] {
                "string" | "bool" => name.clone(),
                "int32" | "int64" => "int".into(),
                "float64" => "float".into(),
                _ => bail!("the Go type {name} has no form in the table"),
            },
        })
    }

    fn named_type(&mut self, name: &Name) -> Result<String> {
        let short = short_name(name);
        if self.messages.contains_key(&short) {
            return Ok(short);
        }
        let has_custom_json = self.package(&name.package)?.custom_json.contains(&name.name);
        let schema = format!("{}JSONSchemaProps", short.trim_end_matches(&name.name[..]));
        let wrapped = match (&name.name[..], has_custom_json) {
            ("Time" | "MicroTime" | "IntOrString", true) => return Ok(name.name.to_lowercase()),
            ("Quantity", true) => " 1 string string\n".to_owned(),
            ("RawExtension" | "FieldsV1" | "JSON", true) => " 1 raw json omitempty\n".to_owned(),
            ("JSONSchemaPropsOrBool", true) => format!(" 1 allows bool\n 2 schema {schema}\n"),
            ("JSONSchemaPropsOrArray", true) => {
                format!(" 1 schema {schema}\n 2 schemas []{schema}\n")
            }
            ("JSONSchemaPropsOrStringArray", true) => {
                format!(" 1 schema {schema}\n 2 names []string\n")
            }
            (_, true) => bail!("{short} writes its own JSON, and the generator does not know how"),
            // A map's value cannot be a list in protobuf, so Kubernetes wraps this one.
            ("ExtraValue", false) => " 1 items []string\n".to_owned(),
            (_, false) => return self.declared_type(name, short),
        };
        self.messages.insert(short.clone(), Message { note: " wrapper".into(), fields: wrapped });
        Ok(short)
    }

    fn declared_type(&mut self, name: &Name, short: String) -> Result<String> {
        let fields = match self.declaration(name)? {
            Declaration::Same(of) => return self.type_word(&of),
            Declaration::Struct(fields) => fields,
        };
        // It is added before its fields, since a type can contain itself.
        self.messages.insert(short.clone(), Message::default());
        let mut lines = String::new();
        for field in &fields {
            if !matches!(&field.of, Type::Named(of) if of.name == "TypeMeta") {
                let place =
                    || format!("in {short}.{}", field.name.as_deref().unwrap_or("(embedded)"));
                lines += &self.field_line(&name.name, field).with_context(place)?;
            }
        }
        self.messages.entry(short.clone()).or_default().fields = lines;
        Ok(short)
    }

    fn field_line(&mut self, holder: &str, field: &Field) -> Result<String> {
        let (json, protobuf) = (field.tag("json"), field.tag("protobuf"));
        let number =
            protobuf.get(1).context("the field has no protobuf number, so it would be lost")?;
        let name = match (json.first().copied().unwrap_or(""), &field.name) {
            ("-", _) => bail!("the field is in protobuf but not in JSON"),
            ("", None) => "-",
            ("", Some(name)) => name,
            (name, _) => name,
        };
        let of = self.type_word(&field.of)?;
        let element = of.strip_prefix("[]").or(of.strip_prefix("{}"));
        ensure!(!element.is_some_and(|inner| inner.starts_with(['[', '{'])), "{of} is nested");
        let is_pointer = matches!(field.of, Type::Pointer(_));
        // A pointer is on the wire only if it is set, and is then in JSON even if it is zero. Go
        // never counts a struct as empty, unless the field is tagged `omitzero`.
        let is_scalar =
            !is_pointer && ["string", "int", "bool", "float", "bytes"].contains(&&of[..]);
        let (omit_empty, omit_zero) = (json.contains(&"omitempty"), json.contains(&"omitzero"));
        ensure!(!omit_zero || of == "time" && !is_pointer, "omitzero is known only for a time");
        let mut line = format!(" {number} {name} {of}");
        if omit_empty && is_scalar || omit_zero {
            line += " omitempty";
        }
        let can_be_nil = is_pointer || element.is_some() || of == "bytes";
        match NULL_IN_SOME_VERSIONS.iter().find(|known| (known.0, known.1) == (holder, name)) {
            Some((.., versions)) => line += &format!(" null={versions}"),
            None if can_be_nil && !omit_empty && name != "-" => line += " null=..",
            None => {}
        }
        Ok(line + "\n")
    }
}

/// A name such as `core/v1.Pod`.
fn short_name(name: &Name) -> String {
    let parts: Vec<_> = name.package.split('/').collect();
    format!("{}.{}", parts[parts.len().saturating_sub(2)..].join("/"), name.name)
}
