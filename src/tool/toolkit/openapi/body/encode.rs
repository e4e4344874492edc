//! From the arguments that are not parameters to a body's bytes.

use std::sync::Arc;

use serde_json::Value;

use super::media::Kind;
use super::{Carrier, Field, Payload};
use crate::json::{self, Object};
use crate::model::{CallError, Facts};
use crate::source::files::FileSource;
use crate::source::http::{Multipart, RequestBody, Upload, form_pairs};

impl Payload {
    fn value(&self, mut rest: Object) -> Option<Value> {
        match &self.carrier {
            Carrier::Argument(argument) => return rest.shift_remove(argument),
            Carrier::Either(argument) => match rest.shift_remove(argument) {
                Some(Value::Object(fields)) => {
                    return Some(fields.into_iter().chain(rest).collect::<Object>().into());
                }
                Some(other) => return Some(other),
                None => {}
            },
            Carrier::Fields(renamed) => {
                for (argument, name) in renamed {
                    let value = rest.shift_remove(argument);
                    rest.extend(value.map(|value| (name.clone(), value)));
                }
            }
        }
        (self.required || !rest.is_empty()).then(|| rest.into())
    }

    pub async fn encode(
        &self,
        rest: Object,
        files: Option<&Arc<FileSource>>,
        facts: &Facts,
    ) -> Result<Option<RequestBody>, CallError> {
        let Some(value) = self.value(rest) else { return Ok(None) };
        let usual = Field::default();
        let field = |name: &str| self.fields.get(name).unwrap_or(&usual);
        Ok(Some(match self.kind {
            Kind::Json => {
                let of_lists = self.media_type_of_lists.as_ref().filter(|_| value.is_array());
                RequestBody::new(of_lists.unwrap_or(&self.media_type), json::to_vec(&value))
            }
            Kind::Form if let Value::Object(members) = &value => {
                RequestBody::form(members.iter().flat_map(|(name, value)| field(name).pairs(name, value)))
            }
            Kind::Form | Kind::Text => RequestBody::new(&self.media_type, json::as_text(&value).into_owned()),
            Kind::File => Upload::read(files, facts, &value).await?.into_body(Some(&self.media_type)),
            Kind::Multipart => {
                let mut form = Multipart::default();
                for (name, value) in &json::into_object(value) {
                    match field(name) {
                        Field { is_file: true, media_type, .. } => {
                            form.add_files(name, value, media_type.as_deref(), files, facts).await?
                        }
                        Field { spelling: Some(spelling), .. } => {
                            spelling
                                .in_form(name, value)
                                .into_iter()
                                .for_each(|(name, text)| form.add(&name, &text.into(), None));
                        }
                        Field { media_type, .. } => form.add(name, value, media_type.as_deref()),
                    }
                }
                form.into_body().await?
            }
        }))
    }
}

impl Field {
    fn pairs(&self, name: &str, value: &Value) -> Vec<(String, String)> {
        match (self.spelling, &self.media_type) {
            (Some(spelling), _) => spelling.in_form(name, value),
            (None, Some(media_type)) if media_type.contains("json") => {
                vec![(name.to_owned(), json::as_text(value).into_owned())]
            }
            (None, _) => form_pairs(name, value),
        }
    }
}
