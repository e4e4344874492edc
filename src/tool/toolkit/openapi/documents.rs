//! A document, and the others that its `$ref`s lead to, which must be in its folder or on its origin.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::node::Node;
use crate::config_text::{Place, as_json};
use crate::source::http::Fetched;
use crate::text;

const LONGEST_CHAIN: usize = 32;

/// Where the documents are.
pub enum Shelf {
    Folder { main: PathBuf, at: Place },
    Origin(Arc<Fetched>),
}

pub struct Documents {
    shelf: Shelf,
    main: Located,
    others: RefCell<HashMap<Url, Result<Node, String>>>,
    /// By reference.
    parsed: RefCell<HashMap<String, Rc<Value>>>,
}

/// A part of a document, and the address from which its references start.
#[derive(Clone)]
pub struct Located {
    pub node: Node,
    base: Rc<Url>,
}

impl Located {
    pub fn child(&self, key: &str) -> Option<Self> {
        Some(Self { node: self.node.children().get(key)?.clone(), base: Rc::clone(&self.base) })
    }
}

fn read_file(path: &Path) -> Result<Node, String> {
    let text = text::read_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    as_json(path, text).map(Node::of).map_err(|problem| problem.to_string())
}

impl Documents {
    pub fn open(shelf: Shelf) -> Result<Self, String> {
        let (base, node) = match &shelf {
            Shelf::Origin(fetched) => (fetched.main.clone(), Node::of(fetched.json(&fetched.main)?)),
            Shelf::Folder { main, at } => {
                let path = at.depend_on(main);
                let url = std::path::absolute(&path).ok().and_then(|path| Url::from_file_path(path).ok());
                // Parsing takes out each `..`, as it will from references.
                let url = url.and_then(|url| Url::parse(url.as_str()).ok());
                (url.ok_or("this is not a file's path")?, read_file(&path)?)
            }
        };
        if node.is_null() {
            return Err("the document is empty".to_owned());
        }
        Ok(Self {
            shelf,
            main: Located { node, base: base.into() },
            others: Default::default(),
            parsed: Default::default(),
        })
    }

    /// One that stands alone.
    #[cfg(any(test, feature = "fuzz"))]
    pub fn of(spec: &Value) -> Self {
        let base = Url::parse("http://api.invalid/").expect("this is a URL");
        let main = Located { node: Node::of(spec.to_string()), base: base.clone().into() };
        Self {
            shelf: Shelf::Origin(Fetched::none(base).into()),
            main,
            others: Default::default(),
            parsed: Default::default(),
        }
    }

    pub fn main(&self) -> &Located {
        &self.main
    }

    pub fn top_level(&self, key: &str) -> Value {
        self.main.node.member(key)
    }

    /// Whether one that was needed may be there at a later try.
    pub fn are_incomplete(&self) -> bool {
        matches!(&self.shelf, Shelf::Origin(fetched) if self.others.borrow().keys().any(|url| fetched.is_down(url)))
    }

    fn load(&self, url: &Url) -> Result<Node, String> {
        let (main, at) = match &self.shelf {
            Shelf::Origin(fetched) => return fetched.json(url).map(Node::of),
            Shelf::Folder { main, at } => (main, at),
        };
        let outside = || "it is outside the document's folder".to_owned();
        let folder = self.main.base.join(".").map_err(|_| outside())?;
        let path = url
            .to_file_path()
            .ok()
            .filter(|_| url.as_str().starts_with(folder.as_str()))
            .ok_or_else(outside)?;
        // A link in the folder may lead out of it.
        let real = at
            .depend_on(&path)
            .canonicalize()
            .map_err(|error| format!("its file cannot be read: {error}"))?;
        let real_folder =
            std::path::absolute(at.resolve(main)).ok().and_then(|main| main.parent()?.canonicalize().ok());
        match real_folder.is_some_and(|folder| real.starts_with(folder)) {
            true if real.is_file() => read_file(&path),
            true => Err("it is not a file".to_owned()),
            false => Err(outside()),
        }
    }

    /// A reference that means the same in any of the documents. Those into the main one are just a fragment.
    fn absolute(&self, base: &Url, reference: &str) -> String {
        let (file, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        match if file.is_empty() { Ok(base.clone()) } else { base.join(file) } {
            Ok(url) if url == *self.main.base => format!("#{fragment}"),
            Ok(url) => format!("{url}#{fragment}"),
            Err(_) => reference.to_owned(),
        }
    }

    fn locate(&self, reference: &str) -> Result<Located, String> {
        let (file, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fail = |reason: &str| {
            let shown = Url::parse(file).ok().and_then(|url| self.main.base.make_relative(&url));
            let shown = format!("{}#{fragment}", shown.as_deref().unwrap_or(file));
            format!("the reference `{}` cannot be followed: {reason}", shown.trim_end_matches('#'))
        };
        let document = if file.is_empty() {
            self.main.clone()
        } else {
            let url = Url::parse(file).map_err(|_| fail("it is not a path or a URL"))?;
            let loaded =
                self.others.borrow_mut().entry(url.clone()).or_insert_with_key(|url| self.load(url)).clone();
            Located { node: loaded.map_err(|reason| fail(&reason))?, base: url.into() }
        };
        let node = document.node.at(fragment).ok_or_else(|| fail("it leads to nothing"))?.clone();
        Ok(Located { node, ..document })
    }

    /// Parses a part, and makes its references absolute.
    pub fn parse(&self, part: &Located) -> Result<Value, String> {
        const DATA: [&str; 5] = ["example", "examples", "enum", "const", "default"];
        fn visit(value: &mut Value, change: &impl Fn(&str) -> String) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
                Value::Object(members) => {
                    members.iter_mut().for_each(|(key, member)| match (key.as_str(), member) {
                        ("$ref", Value::String(reference)) => *reference = change(reference),
                        ("properties", Value::Object(fields)) => {
                            fields.values_mut().for_each(|field| visit(field, change))
                        }
                        (key, member) if !DATA.contains(&key) => visit(member, change),
                        _ => {}
                    })
                }
                _ => {}
            }
        }
        let mut value = part.node.parse()?;
        visit(&mut value, &|reference| self.absolute(&part.base, reference));
        Ok(value)
    }

    /// What an absolute reference names, which may itself be a reference.
    pub fn target(&self, reference: &str) -> Result<Rc<Value>, String> {
        if let Some(known) = self.parsed.borrow().get(reference) {
            return Ok(Rc::clone(known));
        }
        let value = Rc::new(self.parse(&self.locate(reference)?)?);
        self.parsed.borrow_mut().insert(reference.to_owned(), Rc::clone(&value));
        Ok(value)
    }

    /// What a value's chain of references ends at. `None` if it is no reference.
    pub fn referent(&self, value: &Value) -> Result<Option<Rc<Value>>, String> {
        let mut last = None::<Rc<Value>>;
        for _ in 0..LONGEST_CHAIN {
            let Some(reference) = last.as_deref().unwrap_or(value)["$ref"].as_str() else { return Ok(last) };
            last = Some(self.target(reference)?);
        }
        Err(CIRCLE.to_owned())
    }

    /// A copy of the value, or of its referent.
    pub fn follow(&self, value: &Value) -> Result<Value, String> {
        Ok(self.referent(value)?.as_deref().unwrap_or(value).clone())
    }

    /// The same for a part that is not to be parsed yet.
    pub fn follow_unparsed(&self, mut part: Located) -> Result<Located, String> {
        for _ in 0..LONGEST_CHAIN {
            let Value::String(reference) = part.node.member("$ref") else { return Ok(part) };
            part = self.locate(&self.absolute(&part.base, &reference))?;
        }
        Err(CIRCLE.to_owned())
    }
}

const CIRCLE: &str = "its references go round in a circle";
