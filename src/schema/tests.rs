use indexmap::IndexMap;
use serde_json::{Value, json};

use super::*;
use crate::json;

fn params(written: Value) -> Arguments {
    Arguments::from_params(&serde_json::from_value::<IndexMap<String, Param>>(written).unwrap()).unwrap()
}

fn prepare(arguments: &Arguments, args: Value) -> Result<Value, String> {
    let repaired = arguments.repair(json::into_object(args).into(), &mut Vec::new());
    arguments
        .complete(repaired)
        .map(|args| args.as_value().clone())
        .map_err(|complaints| complaints.join("\n"))
}

#[test]
fn values_with_one_reading_are_repaired() {
    let cases = json!([
        ["integer", "5", 5], ["integer", 5.0, 5], ["integer", "5.0", 5], ["number", "1e3", 1000.0],
        ["integer", "9007199254740993", 9_007_199_254_740_993_u64],
        ["boolean", "true", true], ["string", 5, "5"],
        [{"type": "array", "items": "integer"}, "[1, \"2\"]", [1, 2]], ["object", "{\"a\": 1}", {"a": 1}],
        [{"type": "string", "enum": ["low", "High"]}, "HIGH", "High"],
        [{"type": "string", "enum": ["low"], "nullable": true}, null, null],
        [{"type": "string", "enum": ["AB"], "normalize": ["trim", "upper"]}, " ab ", "AB"],
        [{"type": "integer", "default": 7}, null, 7],
        [{"type": ["string", "array"]}, "[1]", "[1]"], ["any", "5", "5"],
    ]);
    for case in json::items(&cases) {
        let prepared = prepare(&params(json!({"x": case[0]})), json!({"x": case[1]}));
        assert_eq!(prepared, Ok(json!({"x": case[2]})), "{case}");
    }
}

#[test]
fn values_with_no_reading_or_several_are_refused() {
    let cases = json!([
        ["integer", 3.5], ["number", "1,000"], ["number", "NaN"], ["number", true], ["string", 1.5],
        ["integer", 1e30], ["integer", "123456789012345678901234"], ["integer", null], ["date", "2026-02-30"],
        [{"enum": ["ab", "AB"]}, "Ab"],
    ]);
    for case in json::items(&cases) {
        assert!(prepare(&params(json!({"x": case[0]})), json!({"x": case[1]})).is_err(), "{case}");
    }
}

#[test]
fn every_bad_field_is_named_with_its_rule_and_value() {
    let arguments = params(json!({
        "order_id": {"type": "integer", "minimum": 1, "hint": "It is on the receipt."},
        "lines": {"type": "array", "items": {"type": "object", "properties": {"sku": "string"}}},
        "reason": "string",
    }));
    let error =
        prepare(&arguments, json!({"order_id": 0, "lines": [{"sku": true}], "reasn": "x"})).unwrap_err();
    for expected in [
        "`order_id` must be at least 1 (minimum); got 0. It is on the receipt.",
        "`lines[0].sku` must be of type string; got true",
        "`reason` (string) is required",
        "`reasn` is not a known field. Did you mean `reason`?",
    ] {
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn repairs_and_defaults_see_through_references() {
    let arguments = Arguments::from_schema(json!({
        "properties": {"node": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}},
        "$defs": {"node": {"type": "object", "properties": {
            "size": {"type": "integer", "default": 1}, "next": {"$ref": "#/$defs/node"},
        }}},
    }));
    let prepared = prepare(&arguments.unwrap(), json!({"node": {"next": {"size": "2"}}}));
    assert_eq!(prepared, Ok(json!({"node": {"next": {"size": 2}, "size": 1}})));
}

#[test]
fn repair_never_changes_a_valid_value() {
    let kinds = json!([
        "string", "integer", "number", "boolean", "array", "object", "any", {"enum": ["a", "A", 5]},
        {"type": ["string", "integer"]}, {"type": "array", "items": "number"},
        {"anyOf": [{"enum": ["a"]}, {"type": "string"}]}, {"type": "integer", "nullable": true},
    ]);
    let mut rng = fastrand::Rng::with_seed(4);
    let mut valid = 0;
    for kind in json::items(&kinds) {
        let alone = params(json!({"x": kind}));
        let with_sibling = params(json!({"x": kind, "y": "integer"}));
        for _ in 0..500 {
            let x = json::arbitrary::value(&mut rng, &["a", "A", "5", "true", "[1]", "{}", "null"], 2);
            let repaired =
                with_sibling.repair(json::into_object(json!({"x": x, "y": "1"})).into(), &mut Vec::new());
            if Validator::compile(Value::clone(&alone.published())).unwrap().accepts(&json!({"x": x})) {
                valid += 1;
                assert!(json::same(&repaired["x"], &x), "{x} for {kind} became {}", repaired["x"]);
            }
        }
    }
    assert!(valid > 1_000);
}

#[test]
fn exports_have_no_combinator_at_the_root_and_items_on_arrays() {
    let exported = export::portable(&json!({"type": "object", "oneOf": [
        {"properties": {"id": {"type": "integer"}}, "required": ["id"]},
        {"properties": {"tags": {"type": "array"}}, "required": ["tags"]},
    ]}));
    assert_eq!(
        exported["properties"],
        json!({"id": {"type": "integer"}, "tags": {"type": "array", "items": {}}})
    );
    assert_eq!((exported.get("oneOf"), &exported["required"]), (None, &json!([])));
}
