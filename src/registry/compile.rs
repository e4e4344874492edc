//! From definitions to a snapshot, reporting every problem on the way.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use indexmap::IndexMap;

use super::draft::Draft;
use super::link::{Linker, Names};
use super::runtime::RuntimeTools;
use super::{ConfigTools, Definitions, Groups, Registry, ToolkitDefinition, Tools};
use crate::config_text::{Place, Placed, Problems};
use crate::format;
use crate::item_store::ItemStore;
use crate::model::Native;
use crate::policy::{Interceptor, MAX_INTERCEPTORS};
use crate::script::{Role, Workers};
use crate::search::{Index, Meanings};
use crate::source::Sources;
use crate::state::Channels;
use crate::storage::Storage;
use crate::thread::CURRENT_ROUTE;
use crate::tool::toolkit::{Kit, ToolkitSettings, Wanted};
use crate::tool::{Purpose, Resources};
use crate::webhook::Webhook;

/// What the toolkits and tools of a config come to.
#[derive(Default)]
struct Gathered {
    drafts: Vec<Draft>,
    groups: Groups,
    places: HashMap<String, Place>,
    pending: Vec<(String, String)>,
    warnings: Vec<String>,
    /// A toolkit failed, so there is no telling which tools it would have had.
    lost_a_toolkit: bool,
}

impl Registry {
    pub async fn compile(
        definitions: &Definitions,
        storage: &Arc<Storage>,
        previous: Option<&Self>,
        patience: Duration,
    ) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let memory = definitions.limits.script_memory;
        let kept_workers = previous
            .map(|previous| Arc::clone(&previous.resources.workers))
            .filter(|workers| workers.memory() == memory);
        let workers = kept_workers.unwrap_or_else(|| Arc::new(Workers::new(memory)));
        let previous_sources = previous.map(|previous| &previous.resources.sources);
        let sources = Sources::open(&definitions.sources, previous_sources, storage, &mut problems).await;
        let login_warnings = check_logins(definitions, &sources, &mut problems);
        let resources = Resources {
            hidden: hidden_paths(definitions, &sources, storage),
            limits: definitions.limits,
            sources,
            agents: (definitions.routing.iter().flat_map(|routing| &routing.agents))
                .map(|(name, agent)| (name.clone(), agent.description.clone()))
                .collect(),
            shared_skills: shared_skills(definitions),
            workers,
        };

        let mut gathered = Gathered { warnings: login_warnings, ..Gathered::default() };
        gathered.add_toolkits(definitions, &resources, patience, &mut problems).await;
        for (name, written) in &definitions.tools {
            gathered.claim(name, &written.at, &mut problems);
            gathered
                .drafts
                .extend(problems.keep(
                    Draft::of_definition(name, written, &definitions.defaults, &resources, None).await,
                ));
        }
        gathered.add_toolsets(definitions, &mut problems);
        let Gathered { mut drafts, groups, places, pending, warnings, lost_a_toolkit } = gathered;

        let lenient = definitions.is_partial || lost_a_toolkit || !pending.is_empty();
        if let Some(parent) = &definitions.parent {
            super::local::attach(
                parent,
                &mut drafts,
                definitions.is_partial || lost_a_toolkit,
                &mut problems,
            );
        }
        let mut tool_names: Vec<_> =
            places.keys().map(String::as_str).filter(|name| !groups.0.contains_key(*name)).collect();
        tool_names.sort_unstable();
        let names = Names { tools: tool_names, groups: &groups, lenient };
        let interceptors = load_interceptors(definitions, &names, &resources.workers, &mut problems).await;
        check_references(definitions, &drafts, &names, &resources.sources, &mut problems);
        let lenient = lenient || drafts.len() < names.tools.len();
        let linker = Linker {
            groups: &groups,
            interceptors: &interceptors,
            base: &Tools::new(),
            previous: previous.map(|previous| &previous.tools.by_name),
            lenient,
        };
        let by_name = linker.link(drafts, &mut problems);

        let store = ItemStore::new(Arc::clone(storage), &definitions.store)
            .map_err(|reason| definitions.store.at.child("embeddings").problem(reason))?;
        let channels =
            definitions.channels.iter().map(|(name, channel)| (name.clone(), channel.value.clone()));
        let defaults = definitions.defaults.clone();
        let has_offshoots = by_name.values().any(|tool| tool.options.background_after().is_some())
            || definitions
                .toolkits
                .values()
                .any(|toolkit| matches!(toolkit.kind, ToolkitSettings::Subagents(_)));
        let listings =
            by_name.values().filter(|tool| tool.built.as_ref().is_some_and(|built| built.listing.is_some()));
        let (listings, native) =
            (listings.cloned().collect(), native_tools(&by_name, &places, &mut problems));
        let has_computed = by_name.values().any(|tool| tool.options.computed.is_some());
        let known = previous.and_then(|previous| previous.index.meanings()).map(|known| &**known);
        let index = Index::new(store.embedder().map(|embedder| Meanings::new(embedder, known).into()));
        let webhooks = problems.keep(Webhook::all(&definitions.webhooks)).unwrap_or_default();
        problems.or(Self {
            tools: ConfigTools {
                by_name,
                warnings,
                has_offshoots,
                has_computed,
                listings,
                native,
                groups,
                pending,
                interceptors,
                defaults,
                places,
            },
            channels: Channels {
                declared: channels.collect(),
                messages_key: messages_key(definitions).to_owned(),
            },
            routing: definitions.routing.as_ref().map(|routing| routing.value.clone()),
            limits: definitions.limits,
            secret_keys: definitions.secret_keys.clone().into(),
            server: definitions.server.clone(),
            webhooks,
            resources,
            store,
            index,
            lookups: Default::default(),
            runtime: RuntimeTools::new(definitions.runtime_tools.allow.clone(), Arc::clone(storage)),
        })
    }
}

/// Gives the warnings.
fn check_logins(definitions: &Definitions, sources: &Sources, problems: &mut Problems) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, written) in &definitions.sources {
        let (Some(login), at) = (sources.user_login(name), written.at.child("oauth")) else { continue };
        if definitions.server.public_url.is_none() && definitions.parent.is_none() {
            problems.push(
                at.problem(
                    "users' browsers must come back to this server, so this needs `server.public_url`",
                ),
            );
        }
        let risk = "nothing confirms who consented, so a link that is forwarded gives its user someone else's account";
        warnings
            .extend(login.return_url().is_none().then(|| at.child("return_url").problem(risk).to_string()));
    }
    warnings
}

fn shared_skills(definitions: &Definitions) -> IndexMap<String, PathBuf> {
    let folder = |name: &String| {
        let toolkit = definitions.toolkits.get(name)?;
        let ToolkitSettings::Skills(skills) = &toolkit.kind else { return None };
        Some((name.clone(), toolkit.at.resolve(&skills.path)))
    };
    definitions.toolkits.values().filter_map(|toolkit| folder(toolkit.kind.skills_it_runs()?)).collect()
}

/// A provider has one tool of each kind, so only one toolkit can stand behind it.
fn native_tools(
    tools: &Tools,
    places: &HashMap<String, Place>,
    problems: &mut Problems,
) -> HashMap<Native, String> {
    let mut names = HashMap::new();
    for (name, native) in tools.iter().filter_map(|(name, tool)| Some((name, tool.spec.native?))) {
        let namesake = format::native_name(native).filter(|name| tools.contains_key(*name));
        let reason = match (names.insert(native, name.clone()), namesake) {
            (Some(_), _) => "another toolkit of this kind is `native` already".to_owned(),
            (_, Some(taken)) => {
                format!("a provider names this tool `{taken}`, and the config has a tool of that name")
            }
            (None, None) => continue,
        };
        problems.push(places[name].child("native").problem(reason));
        break;
    }
    names
}

fn messages_key(definitions: &Definitions) -> &str {
    definitions.messages_key.as_deref().unwrap_or("messages")
}

fn hidden_paths(definitions: &Definitions, sources: &Sources, storage: &Storage) -> Vec<PathBuf> {
    let databases = sources.all_sql().filter_map(|source| source.file()).chain(storage.file());
    let with_journals = databases.flat_map(|file| {
        ["", "-wal", "-shm", "-journal"].map(|end| PathBuf::from(format!("{}{end}", file.display())))
    });
    let roots = sources.all_files().map(|source| source.root.clone());
    let files = definitions.files.iter().filter_map(|file| std::path::absolute(file).ok());
    // A `.env` is likely to lie beside the config, but a folder that holds the system's programs must stay.
    let holds_programs = |folder: &Path| {
        ["/usr/bin", "/usr/lib", "/usr/local/bin"].iter().any(|system| Path::new(system).starts_with(folder))
    };
    let home = files
        .clone()
        .next()
        .and_then(|main| main.parent().filter(|folder| !holds_programs(folder)).map(Path::to_owned));
    files.chain(home).chain(with_journals).chain(roots).collect()
}

impl Gathered {
    /// Tools, toolkits and toolsets share one namespace.
    fn claim(&mut self, name: &str, at: &Place, problems: &mut Problems) {
        if let Some(first) = self.places.insert(name.to_owned(), at.clone()) {
            problems.push(at.problem(format!("the name `{name}` is already taken, at {first}")));
        }
    }

    async fn add_toolkits(
        &mut self,
        definitions: &Definitions,
        resources: &Resources,
        patience: Duration,
        problems: &mut Problems,
    ) {
        let kits = definitions.toolkits.values().map(|toolkit| async move {
            toolkit.kind.build(resources, &toolkit.wanted(&definitions.defaults, patience), &toolkit.at).await
        });
        for ((name, toolkit), kit) in definitions.toolkits.iter().zip(join_all(kits).await) {
            let (at, selection) = (&toolkit.at, &toolkit.selection);
            self.claim(name, at, problems);
            self.groups.0.insert(name.clone(), HashSet::new());
            let Some(kit) = problems.keep(kit) else {
                self.lost_a_toolkit = true;
                continue;
            };
            if kit.pending {
                self.pending.push((name.clone(), selection.prefix.clone()));
            }
            self.warnings.extend(kit.skipped.iter().map(|reason| at.problem(reason).to_string()));

            let wanted = toolkit.wanted(&definitions.defaults, patience);
            check_selection(toolkit, &wanted, &kit, problems);
            for ready in kit.tools {
                if wanted.keeps(&ready.name, &ready.tags)
                    && let Some(draft) = problems
                        .keep(Draft::of_toolkit(ready, toolkit, &definitions.defaults, resources).await)
                {
                    self.claim(&draft.name, at, problems);
                    self.groups.0.entry(name.clone()).or_default().insert(draft.name.clone());
                    self.drafts.push(draft);
                }
            }
        }
    }

    fn add_toolsets(&mut self, definitions: &Definitions, problems: &mut Problems) {
        for (name, toolset) in &definitions.toolsets {
            self.claim(name, &toolset.at, problems);
            let (mut members, mut seen, mut to_visit) =
                (HashSet::new(), HashSet::new(), Vec::from_iter(&toolset.value));
            while let Some(member) = to_visit.pop() {
                match (definitions.toolsets.get(member), self.groups.0.get(member)) {
                    _ if member == name => problems.push(toolset.at.problem("this toolset holds itself")),
                    (Some(inner), _) => {
                        to_visit.extend(seen.insert(member).then_some(&inner.value).into_iter().flatten())
                    }
                    (_, Some(toolkit)) => members.extend(toolkit.iter().cloned()),
                    (None, None) => drop(members.insert(member.clone())),
                }
            }
            self.groups.0.insert(name.clone(), members);
        }
    }
}

/// Each name, pattern and tag must mean some tool of the kit.
fn check_selection(toolkit: &Placed<ToolkitDefinition>, wanted: &Wanted, kit: &Kit, problems: &mut Problems) {
    if kit.pending {
        return;
    }
    let (at, selection) = (&toolkit.at, &toolkit.selection);
    let names = kit.names.iter().chain(kit.tools.iter().map(|tool| &tool.name)).map(String::as_str);
    for (index, written) in selection.only.iter().flatten().enumerate() {
        if !names.clone().any(|name| wanted.means(written, name)) {
            problems.push(at.child("only").child(index).dangling(
                "tool of this toolkit",
                written,
                names.clone(),
            ));
        }
    }
    for written in selection.overrides.keys() {
        if !names.clone().any(|name| written == name || written.strip_prefix(&selection.prefix) == Some(name))
        {
            problems.push(at.child("overrides").child(written).dangling(
                "tool of this toolkit",
                written,
                names.clone(),
            ));
        }
    }
    let tags = kit.tags.iter().chain(kit.tools.iter().flat_map(|tool| &tool.tags)).map(String::as_str);
    for (index, written) in selection.only_tags.iter().flatten().enumerate() {
        if !tags.clone().any(|tag| tag == written) {
            problems.push(at.child("only_tags").child(index).dangling(
                "tag in this toolkit",
                written,
                tags.clone(),
            ));
        }
    }
}

async fn load_interceptors(
    definitions: &Definitions,
    names: &Names<'_>,
    workers: &Workers,
    problems: &mut Problems,
) -> Vec<Arc<Interceptor>> {
    let mut interceptors = Vec::new();
    for (index, (name, settings)) in definitions.interceptors.iter().enumerate() {
        let at = &settings.at;
        if index == MAX_INTERCEPTORS {
            problems.push(at.problem(format!("a config has at most {MAX_INTERCEPTORS} interceptors")));
            break;
        }
        problems.keep(names.expand(settings.tools.as_deref().unwrap_or_default(), &at.child("tools")));
        let uses = problems.keep(names.uses(&settings.uses, &at.child("uses"))).unwrap_or_default();
        if let Some(script) =
            problems.keep(settings.script.load(Role::Interceptor, workers, &at.child("script")).await)
        {
            let (name, tools, timeout) = (name.clone(), settings.tools.clone(), settings.timeout);
            interceptors.push(Arc::new(Interceptor { name, bit: 1 << index, script, tools, uses, timeout }));
        }
    }
    interceptors
}

fn check_references(
    definitions: &Definitions,
    drafts: &[Draft],
    names: &Names,
    sources: &Sources,
    problems: &mut Problems,
) {
    for list in definitions.toolsets.values().chain(&definitions.mentions) {
        problems.keep(names.expand(list, &list.at));
    }
    for (listing, at) in
        drafts.iter().filter_map(|draft| Some((draft.built.as_ref()?.listing.as_ref()?, &draft.at)))
    {
        if listing.purpose == Purpose::Search {
            problems.keep(names.expand(&listing.tools, &at.child("tools")));
        }
    }
    let allowed = &definitions.runtime_tools;
    let is_no_tool = |name: &str| name == "store" || sources.contains(name);
    problems.keep(names.expand_except(&allowed.allow, &allowed.at.child("allow"), is_no_tool));

    if let Some(channel) = definitions.channels.get(messages_key(definitions)) {
        problems.push(
            channel
                .at
                .problem("this key is the conversation (`state.messages_key`), so it cannot be a channel"),
        );
    }
    for channel in definitions.channels.values() {
        if let Some(Err(reason)) = channel
            .schema
            .as_ref()
            .zip(channel.default.as_ref())
            .map(|(schema, default)| schema.check(default))
        {
            problems.push(channel.at.child("default").problem(reason));
        }
    }

    let Some(routing) = &definitions.routing else { return };
    for (name, agent) in &routing.agents {
        problems.keep(names.expand(
            agent.tools.as_deref().unwrap_or_default(),
            &routing.at.child("agents").child(name).child("tools"),
        ));
    }
    let mut targets = vec![(routing.start.as_str(), routing.at.child("start"))];
    for Draft { options, at, .. } in drafts {
        let route = options.update.as_ref().and_then(|update| update.member(CURRENT_ROUTE));
        for (template, at) in
            [(options.goto.as_ref(), at.child("goto")), (route, at.child("update").child(CURRENT_ROUTE))]
        {
            targets.extend(
                template
                    .into_iter()
                    .flat_map(|template| template.constant_strings())
                    .map(|target| (target, at.clone())),
            );
        }
    }
    for (target, at) in targets.into_iter().filter(|(target, _)| !routing.agents.contains_key(*target)) {
        problems.push(at.dangling("agent", target, routing.agents.keys().map(String::as_str)));
    }
}
