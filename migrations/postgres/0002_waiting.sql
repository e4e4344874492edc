-- The entries of a call's journal are rows of toolyard_steps: `position` is the call's, plus 2^32 for each entry so far.

-- Where the end of a wait is put by someone who does not hold its batch: an outside job, or a subagent.
create table toolyard_signals (
    key bytea primary key,
    batch text collate "C" not null,
    -- open, sent or closed.
    status text not null,
    -- Open: what the sender is told. Sent: what they sent. Erased when the batch finishes.
    payload bytea,
    expires_at bigint not null
);
create index toolyard_signals_by_batch on toolyard_signals (batch);

-- Work that a commit leaves for any replica to do.
create table toolyard_errands (
    -- Sorts by when it was made.
    id bytea primary key,
    -- The engine, or one webhook.
    lane bytea not null,
    -- Of a job's update: the thread that it is for.
    thread bytea,
    -- When to try it next. A replica that takes it moves this on.
    due_at bigint not null,
    created_at bigint not null,
    payload bytea not null
);
create index toolyard_errands_due on toolyard_errands (lane, due_at);
create index toolyard_errands_by_thread on toolyard_errands (thread, id) where thread is not null;

-- Calls against a thread's caps, where its jobs and subagents make them too.
create table toolyard_counts (
    thread bytea not null,
    key bytea not null,
    calls bigint not null,
    primary key (thread, key)
);
