//! Modules import each other in one direction only, and no step of the engine imports another.
//!
//! Siblings are compared, each with all that is inside it. A module and its own parts may use each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

type Module = Vec<String>;

/// The text of each module, less its tests.
fn sources() -> BTreeMap<Module, String> {
    let declaration =
        Regex::new(r#"(?m)^(#\[cfg\(.*test.*\n)?(?:#\[path = "(\w+).*\n)?(?:pub\S* )?mod (\w+);"#).unwrap();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut sources, mut unread) = (BTreeMap::new(), vec![Module::new()]);
    while let Some(module) = unread.pop() {
        let path = root.join(module.join("/"));
        let files = [path.with_extension("rs"), path.join("mod.rs"), path.join("lib.rs")];
        let text = files.iter().find_map(|file| std::fs::read_to_string(file).ok()).unwrap();
        let parts = declaration.captures_iter(&text).filter(|found| found.get(1).is_none());
        unread.extend(parts.map(|found| {
            [&module[..], &[found.get(2).or(found.get(3)).unwrap().as_str().to_owned()]].concat()
        }));
        sources.insert(module, text.split("\nmod tests {").next().unwrap().to_owned());
    }
    sources
}

/// Each module, and the siblings that it imports.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let import = Regex::new(r"\b(crate|super(?:::super)*)((?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let (sources, mut imports) = (sources(), BTreeMap::<_, BTreeSet<_>>::new());
    for (module, text) in &sources {
        for found in import.captures_iter(text) {
            let up = if &found[1] == "crate" { module.len() } else { found[1].matches("super").count() };
            for last in found.get(3).map_or("", |names| names.as_str()).split(',') {
                let below = found[2].split("::").skip(1).chain(last.trim().split("::"));
                let path: Module =
                    module[..module.len() - up].iter().cloned().chain(below.map(str::to_owned)).collect();
                if let Some(fork) = module.iter().zip(&path).position(|(own, other)| own != other)
                    && sources.contains_key(&path[..=fork])
                {
                    imports.entry(module[..=fork].join("::")).or_default().insert(path[..=fork].join("::"));
                }
            }
        }
    }
    imports
}

#[test]
fn no_step_imports_another() {
    let imports = imports();
    assert!(imports["engine::pipeline"].contains("engine::steps"));
    let steps = imports.keys().filter_map(|module| module.strip_prefix("engine::steps::"));
    assert_eq!(steps.filter(|step| !step.contains("::")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn there_is_no_circle() {
    let mut left = imports();
    assert!(left["engine"].contains("policy"));
    while let Some(leaf) = left
        .iter()
        .find(|(_, imported)| !imported.iter().any(|name| left.contains_key(name)))
        .map(|(module, _)| module.clone())
    {
        left.remove(&leaf);
    }
    assert_eq!(left, BTreeMap::new());
}

/// An import through `engine/mod.rs` would hide a circle from the test above.
#[test]
fn the_engine_takes_its_own_types_from_their_own_modules() {
    let through_the_root = Regex::new(r"(?m)^use crate::engine::(\{[^}]*\b)?[A-Z]").unwrap();
    for (module, text) in sources().iter().filter(|(module, _)| module.starts_with(&["engine".to_owned()])) {
        let text =
            if module.len() == 2 { text.replace("use super::", "use crate::engine::") } else { text.clone() };
        assert!(!through_the_root.is_match(&text), "{module:?}");
    }
}

#[test]
fn the_manual_lists_every_module_below_those_that_it_imports() {
    let (page, name) = (include_str!("../docs/architecture.md"), Regex::new(r"`(\w+)`").unwrap());
    let table = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let mut rows = BTreeMap::new();
    for (row, cell) in table.lines().filter_map(|line| line.split('|').nth(1)).enumerate() {
        rows.extend(name.captures_iter(cell).map(|found| (found[1].to_owned(), row)));
    }
    let modules: BTreeSet<_> = sources().into_keys().filter_map(|module| module.into_iter().next()).collect();
    assert_eq!(rows.keys().cloned().collect::<BTreeSet<_>>(), modules);
    for (module, imported) in imports().iter().filter(|(module, _)| modules.contains(*module)) {
        assert!(imported.iter().all(|other| rows[other] <= rows[module]), "{module} imports {imported:?}");
    }
}
