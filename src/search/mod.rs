//! Finding tools: by their words, and with an embedder by their meaning too.

mod meanings;
mod words;

use std::sync::{Arc, OnceLock};

pub use meanings::Meanings;

use self::meanings::Vector;
use self::words::Words;
use crate::capacity::long_work;
use crate::item_store::cosine;
use crate::model::ToolSpec;

/// What the best match by words adds to a cosine. Meaning finds more, and words settle what it leaves close.
const WEIGHT_OF_WORDS: f32 = 0.15;

/// One config's tools. Nothing is worked out before the first search.
pub struct Index {
    words: OnceLock<Words>,
    meanings: Option<Arc<Meanings>>,
    vectors: OnceLock<Vec<Vector>>,
}

/// A tool that may be found, and its place among the indexed ones if it is one of them.
pub type Candidate<'a> = (&'a ToolSpec, Option<usize>);

impl Index {
    pub fn new(meanings: Option<Arc<Meanings>>) -> Self {
        Self { words: OnceLock::new(), meanings, vectors: OnceLock::new() }
    }

    pub fn meanings(&self) -> Option<&Arc<Meanings>> {
        self.meanings.as_ref()
    }

    /// The best of the candidates, best first. `indexed` must give the same tools each time.
    pub async fn search<'a>(
        &self,
        indexed: impl Fn() -> Vec<&'a ToolSpec>,
        candidates: &[Candidate<'a>],
        query: &str,
        limit: usize,
    ) -> Vec<&'a ToolSpec> {
        let words = self
            .words
            .get()
            .unwrap_or_else(|| long_work::run(|| self.words.get_or_init(|| Words::of(&indexed()))));
        let mut scores = words.score(query, candidates);
        if let Some(cosines) = self.cosines(indexed, candidates, query).await {
            let best = scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
            // Every tool has some meaning, so each is a match.
            scores
                .iter_mut()
                .zip(cosines)
                .for_each(|(score, cosine)| *score = 2.0 + cosine + WEIGHT_OF_WORDS * *score / best);
        }
        if let Some(named) = candidates.iter().position(|(spec, _)| spec.name == query.trim()) {
            scores[named] = f32::MAX;
        }
        let mut matches: Vec<_> = (0..scores.len()).filter(|at| scores[*at] > 0.0).collect();
        let best_first = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
        if matches.len() > limit {
            matches.select_nth_unstable_by(limit, best_first);
            matches.truncate(limit);
        }
        matches.sort_unstable_by(best_first);
        matches.into_iter().map(|at| candidates[at].0).collect()
    }

    /// `None` leaves the search to words: there is no embedder, or it is down or still at work on the definitions.
    async fn cosines<'a>(
        &self,
        indexed: impl Fn() -> Vec<&'a ToolSpec>,
        candidates: &[Candidate<'_>],
        query: &str,
    ) -> Option<Vec<f32>> {
        let meanings = self.meanings.as_ref()?;
        let vectors = match self.vectors.get() {
            Some(vectors) => vectors,
            None => {
                let vectors = meanings.of_tools(&indexed()).await?;
                self.vectors.get_or_init(|| vectors)
            }
        };
        let others: Vec<_> =
            candidates.iter().filter(|(_, place)| place.is_none()).map(|(spec, _)| *spec).collect();
        let (of_others, of_query) = (meanings.of_tools(&others).await?, meanings.of_query(query).await?);
        let mut of_others = of_others.iter();
        let each = candidates
            .iter()
            .map(|(_, place)| place.map_or_else(|| of_others.next(), |place| vectors.get(place)));
        each.map(|vector| Some(cosine(&of_query, vector?))).collect()
    }
}
