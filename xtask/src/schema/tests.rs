use super::*;

/// The table for a source tree whose only API package is `shop/v1`, with `spec` as its kind's spec.
fn table_with(test: &str, spec: &str) -> Result<String> {
    let root = std::env::temp_dir().join(format!("informer-schema-{}-{test}", std::process::id()));
    let meta = "type Status struct{}\ntype PartialObjectMetadata struct{}\ntype ObjectMeta struct{}\n\
        type Time struct{}\nfunc (t Time) MarshalJSON() ([]byte, error) {\n\
        type Duration struct{}\nfunc (d Duration) MarshalJSON() ([]byte, error) {\n";
    let shop = format!(
        r#"import (
	metav1 "{META}"
)
const GroupName = "shop.example"
type Colour string
type Cart struct {{
	metav1.TypeMeta `json:",inline"`
	// A comment.
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`
	Spec `json:",inline" protobuf:"bytes,2,opt,name=spec"`
}}
type CartList struct {{
	metav1.ListMeta `json:"metadata" protobuf:"bytes,1,opt,name=metadata"`
	Items []Cart `json:"items" protobuf:"bytes,2,rep,name=items"`
}}
type Spec struct {{
{spec}
}}
"#
    );
    for folder in API_FOLDERS {
        fs::create_dir_all(root.join(folder))?;
    }
    for (package, source) in [(META, meta), ("k8s.io/api/shop/v1", &shop)] {
        fs::create_dir_all(root.join(package))?;
        fs::write(root.join(package).join("types.go"), source)?;
    }
    let table = generate(&root);
    fs::remove_dir_all(root)?;
    table
}

#[test]
fn struct_tags_become_fields() {
    let spec = r#"
	/*
		A block comment.
	*/
	Colour Colour `json:"colour,omitempty" protobuf:"bytes,7,opt,name=other"`
	Count *int32 `json:"count,omitempty" protobuf:"varint,1"`
	Sizes []int64 `json:"sizes" protobuf:"varint,2"`
	Data map[string][]byte `json:"data,omitempty" protobuf:"bytes,3"`
	Seen metav1.Time `json:"seen,omitempty" protobuf:"bytes,4"`"#;
    let table = table_with("fields", spec).unwrap();
    let expected = "shop/v1.Cart shop.example/v1\n 1 metadata meta/v1.ObjectMeta\n 2 - shop/v1.Spec\n\
        shop/v1.Spec\n 7 colour string omitempty\n 1 count int\n 2 sizes []int null=..\n \
        3 data {}bytes\n 4 seen time\n";
    assert!(table.ends_with(expected), "{table}");
}

#[test]
fn a_field_that_would_be_read_wrongly_stops_the_generator() {
    for (field, cause) in [
        (r#"A string `json:"a"`"#, "the field has no protobuf number, so it would be lost"),
        (
            r#"A uint64 `json:"a" protobuf:"varint,1"`"#,
            "the Go type uint64 has no form in the table",
        ),
        (r#"A [][]string `json:"a" protobuf:"bytes,1"`"#, "[][]string is nested"),
        (
            r#"A metav1.Duration `json:"a" protobuf:"bytes,1"`"#,
            "meta/v1.Duration writes its own JSON, and the generator does not know how",
        ),
    ] {
        let error = format!("{:#}", table_with("refused", field).unwrap_err());
        assert!(error.ends_with(&format!("in shop/v1.Spec.A: {cause}")), "{error}");
    }
}
