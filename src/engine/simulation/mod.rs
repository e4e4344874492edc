//! Two replicas, their callers and their upstream in one process, on a paused clock.
//!
//! A seed makes a scenario. It runs once as it is, and then again with each of its commits going wrong in turn.
//! `SIMULATION_FAULTS` and `SIMULATION_SEED` choose how many faults to try, and the first seed.

mod callers;
mod guarantees;
mod replica;
mod upstream;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::replica::{Aftermath, Fault, World};
use crate::storage::faults::Fate;

/// How many commits a run made, and how often each status and error code came up.
type Summary = (usize, BTreeMap<String, usize>);

fn run(seed: u64, fault: Option<Fault>) -> Summary {
    let scenario = async {
        fastrand::seed(seed);
        let world = Arc::new(World::start(fault).await);
        let sent = callers::play(&world, seed).await;
        let seen = guarantees::check(&world, &sent).await;
        (world.commits(), seen)
    };
    // The simulated clock belongs to its thread.
    let ran = std::thread::scope(|scope| {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        std::thread::Builder::new()
            .stack_size(16 << 20)
            .spawn_scoped(scope, move || runtime.block_on(scenario))
            .unwrap()
            .join()
    });
    ran.unwrap_or_else(|_| panic!("a guarantee was broken with SIMULATION_SEED={seed}, under {fault:?}"))
}

#[test]
fn the_guarantees_hold_whichever_commit_goes_wrong() {
    let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let (wanted, mut seed) = (setting("SIMULATION_FAULTS", 400), setting("SIMULATION_SEED", 1));
    let (mut faults, mut seen) = (0, BTreeMap::<String, usize>::new());
    while faults < wanted {
        let (commits, _) = run(seed, None);
        let mut rng = fastrand::Rng::with_seed(seed);
        for commit in 0..commits {
            for fate in [Fate::Fails, Fate::ReplyIsLost, Fate::Succeeds] {
                // A commit that succeeds is a fault only if the replica then stops.
                let aftermaths = &Aftermath::ALL[usize::from(fate == Fate::Succeeds)..];
                let aftermath = aftermaths[rng.usize(..aftermaths.len())];
                for (name, count) in run(seed, Some(Fault { commit, fate, aftermath })).1 {
                    *seen.entry(name).or_default() += count;
                }
                faults += 1;
            }
        }
        seed += 1;
    }
    println!("{faults} faults, up to seed {}: {seen:?}", seed - 1);
    for expected in
        ["completed", "cancelled", "success", "outcome_unknown", "rejected", "saga", "job", "task"]
    {
        assert!(seen.get(expected) > Some(&0), "no run came to `{expected}`: {seen:?}");
    }
}
