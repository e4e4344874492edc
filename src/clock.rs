//! Wall-clock times, as storage and answers hold them.

/// Milliseconds since 1970.
pub fn now() -> i64 {
    #[cfg(test)]
    if let Some(now) = simulated::now() {
        return now;
    }
    jiff::Timestamp::now().as_millisecond()
}

/// The time left before a moment.
pub fn until(millis: i64) -> std::time::Duration {
    std::time::Duration::from_millis((millis - now()).try_into().unwrap_or(0))
}

pub fn rfc3339(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
}

/// For a test on a paused Tokio clock, a wall clock that moves with it.
#[cfg(test)]
pub mod simulated {
    use std::cell::Cell;

    use tokio::time::Instant;

    thread_local!(static START: Cell<Option<(i64, Instant)>> = const { Cell::new(None) });

    /// Holds for the rest of this thread's life.
    pub fn start() {
        START.set(Some((jiff::Timestamp::now().as_millisecond(), Instant::now())));
    }

    pub fn now() -> Option<i64> {
        START.get().map(|(millis, instant)| millis + instant.elapsed().as_millis() as i64)
    }
}
