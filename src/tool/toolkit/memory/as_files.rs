//! Memories as Claude's own tool sees them: files below `/memories`, whose paths are the keys.

use serde_json::{Value, json};

use crate::model::{CallError, ErrorCode, Host, Outcome, Output, StoreRequest};
use crate::{json, text};

const MOST_IN_A_FOLDER: usize = 1_000;

pub struct Shelf<'a> {
    pub namespace: &'a [String],
    pub host: &'a dyn Host,
}

fn refused(key: &str, reason: &str) -> CallError {
    ErrorCode::ToolError.error(format!("/memories/{key}: {reason}.")).not_applied()
}

fn text_of(item: &Value) -> String {
    json::as_text(item["value"].get("text").unwrap_or(&item["value"])).into_owned()
}

fn key_of(item: &Value) -> &str {
    item["key"].as_str().unwrap_or_default()
}

impl Shelf<'_> {
    fn address(&self, key: &str) -> Value {
        json!({"namespace": self.namespace, "key": key})
    }

    pub async fn put(&self, key: &str, value: Value) -> Result<Value, CallError> {
        self.host
            .store(StoreRequest::Put(json!({"namespace": self.namespace, "key": key, "value": value})))
            .await
    }

    async fn get(&self, key: &str) -> Result<Option<Value>, CallError> {
        if key.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.host.store(StoreRequest::Get(self.address(key))).await?).filter(|item| !item.is_null()))
    }

    async fn text(&self, key: &str) -> Result<String, CallError> {
        self.get(key).await?.map(|item| text_of(&item)).ok_or_else(|| refused(key, "there is no such file"))
    }

    /// The memory with this key, or else those in the folder of this name.
    async fn at(&self, key: &str) -> Result<Vec<Value>, CallError> {
        if let Some(item) = self.get(key).await? {
            return Ok(vec![item]);
        }
        let folder = if key.is_empty() { String::new() } else { format!("{key}/") };
        let (mut items, mut search) = (Vec::new(), json!({"namespace": self.namespace, "limit": 100}));
        loop {
            let page = self.host.store(StoreRequest::Search(search.clone())).await?;
            let is_in_it =
                |item: &&Value| item["namespace"] == search["namespace"] && key_of(item).starts_with(&folder);
            items.extend(json::items(&page["items"]).iter().filter(is_in_it).cloned());
            if items.len() > MOST_IN_A_FOLDER {
                return Err(refused(
                    key,
                    &format!("it holds more than {MOST_IN_A_FOLDER} memories. Name a file or a folder in it"),
                ));
            }
            let Some(cursor) = page.get("next_cursor") else { break };
            search["cursor"] = cursor.clone();
        }
        items.sort_by(|a, b| key_of(a).cmp(key_of(b)));
        if items.is_empty() && !key.is_empty() {
            Err(refused(key, "there is no such file or folder"))
        } else {
            Ok(items)
        }
    }

    pub async fn view(&self, key: &str, offset: usize, lines: Option<usize>) -> Outcome {
        let shown: Vec<_> = match self.at(key).await?.as_slice() {
            [] => vec!["/memories is empty.".to_owned()],
            [item] if key_of(item) == key => {
                let text = text_of(item);
                let numbered = text.lines().zip(1..).map(|(line, number)| format!("{number:>6}\t{line}"));
                numbered.skip(offset).take(lines.unwrap_or(usize::MAX)).collect()
            }
            items => items
                .iter()
                .map(|item| format!("/memories/{} ({} bytes)", key_of(item), text_of(item).len()))
                .collect(),
        };
        Ok(Output::of(shown.join("\n")))
    }

    pub async fn replaced(&self, key: &str, old: &str, new: &str) -> Result<String, CallError> {
        let text = self.text(key).await?;
        match text.matches(old).count() {
            1 => Ok(text.replace(old, new)),
            count => Err(refused(key, &format!("`old_str` must occur once, and it occurs {count} times"))),
        }
    }

    pub async fn inserted(&self, key: &str, line: usize, new: &str) -> Result<String, CallError> {
        text::with_lines_inserted(&self.text(key).await?, line, new, "\n")
            .map_err(|reason| refused(key, &reason))
    }

    pub async fn delete(&self, key: &str) -> Outcome {
        for item in self.at(key).await? {
            self.host.store(StoreRequest::Delete(self.address(key_of(&item)))).await?;
        }
        Ok(Output::of(format!("Deleted /memories/{key}.")))
    }

    /// Every copy is made before anything is deleted, so a failure loses nothing.
    pub async fn rename(&self, old: &str, new: &str) -> Outcome {
        if new.is_empty() {
            return Err(refused(new, "it exists already"));
        }

        let items = self.at(old).await?;
        let moved: Vec<_> =
            items.iter().map(|item| (format!("{new}{}", &key_of(item)[old.len()..]), item)).collect();
        for (key, _) in &moved {
            if self.get(key).await?.is_some() {
                return Err(refused(key, "it exists already"));
            }
        }
        for (key, item) in &moved {
            self.put(key, item["value"].clone()).await?;
        }
        for item in &items {
            self.host.store(StoreRequest::Delete(self.address(key_of(item)))).await?;
        }
        Ok(Output::of(format!("Renamed /memories/{old} to /memories/{new}.")))
    }
}
