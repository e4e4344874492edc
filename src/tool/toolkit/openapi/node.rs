//! JSON text that is parsed a level at a time, so that what nobody asks for is only skimmed.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json;

#[derive(Clone)]
pub struct Node(Rc<Part>);

struct Part {
    whole: Rc<String>,
    range: Range<usize>,
    children: OnceCell<IndexMap<String, Node>>,
}

impl Node {
    pub fn of(json: String) -> Self {
        Self(Rc::new(Part { range: 0..json.len(), whole: json.into(), children: OnceCell::new() }))
    }

    fn text(&self) -> &str {
        self.0.whole[self.0.range.clone()].trim()
    }

    /// An object's members, or a list's items under their numbers.
    pub fn children(&self) -> &IndexMap<String, Self> {
        self.0.children.get_or_init(|| {
            let members: IndexMap<String, &RawValue> = match self.text().starts_with('[') {
                true => {
                    let items: Vec<&RawValue> = serde_json::from_str(self.text()).unwrap_or_default();
                    items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
                }
                false => serde_json::from_str(self.text()).unwrap_or_default(),
            };
            members.into_iter().map(|(key, member)| (key, self.part(member.get()))).collect()
        })
    }

    fn part(&self, text: &str) -> Self {
        let start = text.as_ptr().addr() - self.0.whole.as_ptr().addr();
        let (whole, range) = (Rc::clone(&self.0.whole), start..start + text.len());
        Self(Rc::new(Part { whole, range, children: OnceCell::new() }))
    }

    /// What a reference's fragment points at.
    pub fn at(&self, fragment: &str) -> Option<&Self> {
        let pointer = percent_decode_str(fragment).decode_utf8().ok()?;
        let mut steps = pointer.split('/');
        steps.next().filter(|before| before.is_empty())?;
        steps.try_fold(self, |node, step| node.children().get(&step.replace("~1", "/").replace("~0", "~")))
    }

    pub fn parse(&self) -> Result<Value, String> {
        json::parse(self.text().as_bytes()).map_err(|error| format!("a part of it cannot be read: {error}"))
    }

    /// A small member, or null.
    pub fn member(&self, key: &str) -> Value {
        self.children().get(key).and_then(|member| member.parse().ok()).unwrap_or_default()
    }

    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_finds_what_it_would_in_the_parsed_value() {
        let mut rng = fastrand::Rng::with_seed(18);
        for _ in 0..3_000 {
            let value = json::arbitrary::value(&mut rng, &["a", "a/b", "~", "0", "é\"", ""], 4);
            let steps = ["/a", "/a~1b", "/~0", "/0", "/1", "/é\"", "/"];
            let pointer: String = (0..rng.u8(..3)).map(|_| rng.choice(steps).unwrap()).collect();
            let node = Node::of(format!(" {value:#}\n"));
            assert_eq!(
                node.at(&pointer).map(|found| found.parse().unwrap()).as_ref(),
                value.pointer(&pointer)
            );
        }
    }
}
