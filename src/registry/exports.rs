//! What a caller and its model are shown of a catalog.

use std::borrow::Cow;

use super::Catalog;
use crate::model::ToolSpec;
use crate::policy::Tool;
use crate::schema::typescript;
use crate::tool::Purpose;

impl Catalog {
    /// Without a search tool on offer, a model could never come to it.
    fn is_deferred(&self, tool: &Tool) -> bool {
        let finds = |finder: &Tool| finder.lists(Purpose::Search).is_some_and(|list| self.covers(list, tool));
        let is_finder = tool.lists(Purpose::Search).or(tool.lists(Purpose::Forward)).is_some();
        !is_finder
            && self.registry.tools.listings.iter().any(|finder| finds(finder) && self.offer(finder).is_some())
    }

    /// A tool's definition, with what depends on the others that are on offer.
    pub fn describe<'a>(&self, tool: &'a Tool) -> Cow<'a, ToolSpec> {
        let mut spec = Cow::Borrowed(&tool.spec);
        if self.is_deferred(tool) {
            spec.to_mut().deferred = true;
        }
        if tool.lists(Purpose::Forward).is_some() {
            spec.to_mut().approval = self.offered().any(|tool| tool.spec.approval);
            spec.to_mut().effect =
                self.offered().map(|tool| tool.spec.effect).max().unwrap_or(tool.spec.effect);
        }
        if let Some(among) = tool.lists(Purpose::Code) {
            let (deferred, shown): (Vec<_>, Vec<_>) = self
                .offered()
                .filter(|tool| self.is_for_code(among, tool))
                .partition(|tool| self.is_deferred(tool));
            let description = &mut spec.to_mut().description;
            if !deferred.is_empty() {
                *description +=
                    " `tools` also has those that a search for tools finds, under the same names.";
            }
            *description += &format!("\n\n```ts\n{}```", declare(shown));
        }
        spec
    }

    /// The tools that a model is given: those that are not deferred, and then those that it has found.
    pub fn exported<'a>(&'a self, found: &[String]) -> Vec<&'a Tool> {
        let found = found.iter().filter_map(|name| self.find(name)).filter(|tool| self.is_deferred(tool));
        self.offered().filter(|tool| !self.is_deferred(tool)).chain(found).collect()
    }

    /// The tools on offer that match best, best first.
    pub async fn search(&self, query: &str, limit: usize) -> Vec<&Tool> {
        let config = &self.registry.tools.by_name;
        let candidates: Vec<_> = (self.all().enumerate())
            .filter_map(|(place, written)| {
                let tool = self.offer(written)?;
                Some((&tool.spec, (place < config.len() && std::ptr::eq(tool, &**written)).then_some(place)))
            })
            .collect();
        let indexed = || config.values().map(|tool| &tool.spec).collect();
        let found = self.registry.index.search(indexed, &candidates, query, limit).await;
        found.into_iter().filter_map(|spec| self.find(&spec.name)).collect()
    }
}

/// The tools as the model's code sees them.
pub fn declare(tools: Vec<&Tool>) -> String {
    typescript::declaration(tools.into_iter().filter(|tool| tool.can_be_called_by_code()).map(|tool| {
        let result = match &tool.spec.output_schema {
            _ if tool.options.content.is_some() && tool.built.is_some() => "string".to_owned(),
            Some(schema) if tool.may_hide_its_result() => format!("{} | string", typescript::type_of(schema)),
            Some(schema) => typescript::type_of(schema),
            None => "any".to_owned(),
        };
        typescript::method(&tool.spec.name, &tool.spec.description, &tool.spec.input_schema, &result)
    }))
}
