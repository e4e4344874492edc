//! Calls that stand for others: through `call_tool`, to a provider's own tool, or with free text for arguments.
//!
//! Each becomes the call that it stands for before anything runs, so it meets that tool's policies and no others.

use serde_json::Value;

use super::Catalog;
use crate::format::{self, decode_arguments};
use crate::json::{self, Object};
use crate::model::{Call, name_as_meant};
use crate::tool::Purpose;

impl Catalog {
    /// Says whether the call is now to another tool.
    pub fn make_direct(&self, call: &mut Call) -> bool {
        let tools = &self.registry.tools;
        if tools.listings.is_empty() && tools.native.is_empty() {
            return false;
        }
        let Some((name, args)) = self.forwarded(call).or_else(|| self.of_provider(call)) else {
            return false;
        };
        (call.via, call.args) = (Some(std::mem::replace(&mut call.name, name)), args.map(Into::into));
        true
    }

    fn forwarded(&self, call: &mut Call) -> Option<(String, Result<Object, String>)> {
        self.get(name_as_meant(&call.name)).filter(|tool| self.allows(tool))?.lists(Purpose::Forward)?;
        // With any other key it is left to validation, which tells the model where the arguments go.
        let given =
            call.args.as_ref().ok().filter(|given| given.keys().all(|key| key == "name" || key == "args"))?;
        let name = given.get("name")?.as_str()?.to_owned();
        Some((
            name,
            given
                .get("args")
                .map_or_else(|| Ok(Object::new()), |args| decode_arguments(args, &mut call.repairs)),
        ))
    }

    fn of_provider(&self, call: &Call) -> Option<(String, Result<Object, String>)> {
        if self.get(&call.name).is_some() {
            return None;
        }
        let offered =
            |native| self.get(self.registry.tools.native.get(&native)?).filter(|tool| self.allows(tool));
        let (native, args) = format::read_native(call, |native| offered(native).is_some())?;
        Some((offered(native)?.spec.name.clone(), args))
    }

    /// Free text is the value of a tool's one parameter that takes a string, unless it is the JSON of its arguments.
    pub fn fit_free_text(&self, call: &mut Call) {
        let Some((text, tool)) = call.free_text.take().zip(self.find(&call.name)) else { return };
        let (schema, none) = (&tool.spec.input_schema, Object::new());
        let properties = schema["properties"].as_object().unwrap_or(&none);
        let only = match json::items(&schema["required"]) {
            [Value::String(name)] => Some(name),
            _ => properties.keys().next().filter(|_| properties.len() == 1),
        };
        let as_json = decode_arguments(&text.as_str().into(), &mut Vec::new());
        let are_its_own =
            |args: &Object| !args.is_empty() && args.keys().all(|name| properties.contains_key(name));
        call.args = match only.filter(|name| schema["properties"][name]["type"] == "string") {
            Some(name) if !as_json.as_ref().is_ok_and(are_its_own) => {
                Ok(Object::from_iter([(name.clone(), text.into())]))
            }
            _ => as_json,
        }
        .map(Into::into);
    }
}
