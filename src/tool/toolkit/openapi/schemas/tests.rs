use super::*;
use crate::schema::{Arguments, Validator};

/// The arguments of a tool whose `body` is the first of these components.
fn tool(components: Value) -> Result<(Value, bool), String> {
    let first = components.as_object().unwrap().keys().next().unwrap().clone();
    let documents = Documents::of(&json!({"c": components}));
    Schemas::new(&documents, 1)
        .bundle(json!({"type": "object", "properties": {"body": {"$ref": format!("#/c/{first}")}}}))
}

fn accepts<const N: usize>(components: Value, bodies: [Value; N]) -> [bool; N] {
    let validator = Validator::compile(tool(components).unwrap().0).unwrap();
    bodies.map(|body| validator.accepts(&json!({"body": body})))
}

#[test]
fn a_discriminator_chooses_among_children_that_inherit_from_their_parent() {
    let child =
        |field: &str| json!({"allOf": [{"$ref": "#/c/Pet"}, {"properties": {field: {"type": "integer"}}}]});
    let components = json!({
        "Pet": {
            "properties": {"kind": {"type": "string"}},
            "oneOf": [{"$ref": "#/c/Cat"}, {"$ref": "#/c/Dog"}],
            "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/c/Cat"}},
        },
        "Cat": child("lives"),
        "Dog": child("tricks"),
    });
    let bodies = [
        json!({"kind": "cat", "lives": 9}),
        json!({"kind": "Dog"}),
        json!({"kind": "cat", "lives": "x"}),
        json!({"kind": 7}),
    ];
    assert_eq!(accepts(components, bodies), [true, true, false, false]);
}

#[test]
fn parts_do_not_require_or_forbid_each_others_fields() {
    let components = json!({
        "Order": {"allOf": [{"$ref": "#/c/Stored"}, {"$ref": "#/c/Named"}]},
        "Stored": {"properties": {"id": {"readOnly": true}, "note": {}}},
        "Named": {"properties": {"name": {}}, "required": ["id", "name"], "additionalProperties": false},
    });
    assert_eq!(accepts(components, [json!({"name": "a", "note": "b"}), json!({})]), [true, false]);
}

#[test]
fn a_circle_of_bare_references_is_refused() {
    assert!(tool(json!({"A": {"$ref": "#/c/B"}, "B": {"$ref": "#/c/A"}})).unwrap_err().contains("circle"));
}

#[test]
fn definitions_stop_where_there_is_no_more_room() {
    let link = |at: usize| json!({"description": "x".repeat(1000), "properties": {"next": {"$ref": format!("#/c/T{}", at + 1)}}});
    let (schema, is_abridged) = tool((0..1000).map(|at| (format!("T{at}"), link(at))).collect()).unwrap();
    assert!(is_abridged && json::size(&schema) < MOST_FOR_A_TOOL + 4096);
    Validator::compile(schema).unwrap();
}

#[test]
fn whatever_is_imported_compiles() {
    let words = "type required enum items properties allOf oneOf minimum maxLength multipleOf exclusiveMinimum pattern \
        readOnly nullable additionalProperties discriminator $ref #/c/A string array ( examples not";
    let (words, mut rng, mut imported) =
        (words.split(' ').collect::<Vec<_>>(), fastrand::Rng::with_seed(18), 0);
    for _ in 0..5_000 {
        let Ok((schema, _)) = tool(json!({"A": json::arbitrary::value(&mut rng, &words, 4)})) else {
            continue;
        };
        assert_eq!(Arguments::of_api(schema.clone()).check_schema(), Ok(()), "{schema}");
        imported += 1;
    }
    assert!(imported > 1_000);
}
