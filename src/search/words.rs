//! BM25 over a tool's name, description, parameters and tags.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use bm25::{Embedder, EmbedderBuilder, Tokenizer};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

use super::Candidate;
use crate::model::ToolSpec;
use crate::text;

/// Past these, a text is documentation, and says little more of what the tool is for.
const OF_A_DESCRIPTION: usize = 1_000;
const OF_A_PARAMETER: usize = 100;
const OF_A_TITLE: usize = 200;
const OF_A_QUERY: usize = 2_000;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| stop_words::get("en").iter().copied().collect());

pub struct Words {
    embedder: Embedder<u64, Stems>,
    /// For each word, the tools that have it and its weight in each. The library's own scorer reads every match's
    /// words again at each search, which is too slow for thousands of tools.
    postings: HashMap<u64, Vec<(u32, Weight)>>,
    tools: usize,
}

/// That of one word in one tool.
#[derive(Clone, Copy, Default)]
struct Weight {
    bm25: f32,
    /// How much of the tool's title it is.
    of_title: f32,
}

#[derive(Clone, Copy, Default)]
struct Match {
    sum: Weight,
    words_in_title: f32,
}

impl Match {
    fn add(&mut self, word: Weight, rarity: f32) {
        self.sum.bm25 += rarity * word.bm25;
        self.sum.of_title += word.of_title;
        self.words_in_title += f32::from(word.of_title > 0.0);
    }

    /// In a real API a hundred tools have the words of `create an issue`. One has no others in its title.
    fn score(self, words_in_query: usize) -> f32 {
        let likeness = self.sum.of_title * self.words_in_title / words_in_query.max(1) as f32;
        self.sum.bm25 * (1.0 + 2.0 * likeness)
    }
}

#[derive(Default)]
struct Stems;

impl Tokenizer for Stems {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let (stemmer, text) = (Stemmer::create(Algorithm::English), spaced(text).to_lowercase());
        let words = text.unicode_words().flat_map(|word| word.split(['.', ':']));
        words.filter(|word| !STOP_WORDS.contains(word)).map(|word| stemmer.stem(word).into_owned()).collect()
    }
}

/// Names as words: `getHTTPStatus` and `get_http-status` alike.
pub fn spaced(text: &str) -> String {
    let (letters, mut spaced) = (Vec::from_iter(text.chars()), String::with_capacity(text.len()));
    for (at, letter) in letters.iter().enumerate() {
        let is = |offset: isize, kind: fn(char) -> bool| {
            letters.get(at.wrapping_add_signed(offset)).is_some_and(|c| kind(*c))
        };
        // One small letter after capitals is a plural, as in `URLs`.
        let ends_capitals =
            || is(-1, char::is_uppercase) && is(1, char::is_lowercase) && is(2, char::is_lowercase);
        if letter.is_uppercase()
            && (is(-1, char::is_lowercase) || is(-1, char::is_numeric) || ends_capitals())
        {
            spaced.push(' ');
        }
        spaced.push(if matches!(letter, '_' | '-') { ' ' } else { *letter });
    }
    spaced
}

fn document(tool: &ToolSpec) -> String {
    let (name, description) = (&tool.name, text::excerpt(&tool.description, OF_A_DESCRIPTION));
    // The name is there twice, since each of its words was chosen with care.
    let mut document = format!("{name} {name} {description} {}", tool.tags.join(" "));
    for (name, schema) in tool.input_schema["properties"].as_object().into_iter().flatten() {
        let about = text::excerpt(schema["description"].as_str().unwrap_or_default(), OF_A_PARAMETER);
        document.extend([" ", name, " ", &about]);
    }
    document
}

impl Words {
    pub fn of(tools: &[&ToolSpec]) -> Self {
        let documents: Vec<_> = tools.iter().map(|tool| document(tool)).collect();
        let corpus: Vec<_> = documents.iter().map(String::as_str).collect();
        let embedder = EmbedderBuilder::<u64, _>::with_tokenizer_and_fit_to_corpus(Stems, &corpus).build();
        let mut words = Self { embedder, postings: HashMap::new(), tools: tools.len() };
        for (place, (tool, document)) in (0..).zip(tools.iter().zip(corpus)) {
            for (word, weight) in words.weights(tool, document) {
                words.postings.entry(word).or_default().push((place, weight));
            }
        }
        words
    }

    fn words_of(&self, text: &str) -> BTreeSet<u64> {
        self.embedder.embed(text).iter().map(|token| token.index).collect()
    }

    /// A tool's title is its name and its first sentence.
    fn weights(&self, tool: &ToolSpec, document: &str) -> HashMap<u64, Weight> {
        let sentence =
            tool.description.lines().next().and_then(|line| line.split(". ").next()).unwrap_or_default();
        let title = self.words_of(&format!("{} {}", tool.name, text::excerpt(sentence, OF_A_TITLE)));
        let of_title = |word| f32::from(title.contains(&word)) / title.len().max(1) as f32;
        self.embedder
            .embed(document)
            .iter()
            .map(|token| (token.index, Weight { bm25: token.value, of_title: of_title(token.index) }))
            .collect()
    }

    pub fn score(&self, query: &str, candidates: &[Candidate]) -> Vec<f32> {
        let unindexed: Vec<_> = candidates
            .iter()
            .filter(|(_, place)| place.is_none())
            .map(|(tool, _)| self.weights(tool, &document(tool)))
            .collect();
        let (mut of_indexed, mut of_others) =
            (vec![Match::default(); self.tools], vec![Match::default(); unindexed.len()]);
        // They are in order, since floats add up differently in another, and every replica is to give the same ranking.
        let words = self.words_of(&text::excerpt(query, OF_A_QUERY));
        for word in &words {
            let postings = self.postings.get(word).map_or(&[][..], Vec::as_slice);
            let others =
                || unindexed.iter().enumerate().filter_map(|(at, weights)| Some((at, weights.get(word)?)));
            let (all, having) =
                ((self.tools + unindexed.len()) as f32, (postings.len() + others().count()) as f32);
            let rarity = (1.0 + (all - having + 0.5) / (having + 0.5)).ln();
            postings.iter().for_each(|(place, weight)| of_indexed[*place as usize].add(*weight, rarity));
            others().for_each(|(at, weight)| of_others[at].add(*weight, rarity));
        }
        let mut of_others = of_others.into_iter();
        let matches = candidates.iter().map(|(_, place)| {
            place.map_or_else(|| of_others.next().unwrap_or_default(), |place| of_indexed[place])
        });
        matches.map(|found| found.score(words.len())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_same_words_however_it_is_spelt() {
        for name in
            ["listPullRequests", "list_pull_requests", "ListPull-requests", "listing the pull.request"]
        {
            assert_eq!(Stems.tokenize(name), ["list", "pull", "request"], "{name}");
        }
        assert_eq!(spaced("getHTTPStatus URLs s3Bucket"), "get HTTP Status URLs s3 Bucket");
    }

    #[test]
    fn spacing_changes_nothing_but_separators() {
        let mut rng = fastrand::Rng::with_seed(17);
        for _ in 0..2_000 {
            let text: String = (0..rng.usize(..12))
                .map(|_| ['a', 'B', 'É', '_', '-', ' ', '7', '田'][rng.usize(..8)])
                .collect();
            assert_eq!(spaced(&text).replace(' ', ""), text.replace([' ', '_', '-'], ""));
        }
    }
}
