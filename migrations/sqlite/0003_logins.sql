-- One user's tokens for one source.
create table toolyard_connections (
    key blob primary key,
    tenant blob not null,
    user_id blob not null,
    source blob not null,
    -- A JSON list.
    scopes blob not null,
    -- Encrypted, and bound to `key`.
    sealed blob not null,
    -- Tells which encryption key was used, and nothing of that key.
    sealed_by blob not null,
    -- Random, and replaced whenever the tokens are.
    revision integer not null,
    -- No other refresh may start before `held_until`. `refresher` is 0 after one that failed.
    refresher integer not null,
    held_until integer not null,
    created_at integer not null,
    updated_at integer not null
);
create index toolyard_connections_by_user on toolyard_connections (tenant, user_id, source);
create index toolyard_connections_by_source on toolyard_connections (source, created_at);

-- A link that leads to a user's consent. `key` is the hash of its token.
create table toolyard_links (
    key blob primary key,
    connection blob not null,
    -- The space of the user whom it is for.
    owner blob not null,
    -- Of a call that waits for it.
    batch text,
    signal blob,
    -- open, used, or granted and not yet confirmed.
    stage text not null,
    -- Granted: the hash of the code that confirms it.
    code blob,
    sealed blob,
    expires_at integer not null
);
create index toolyard_links_by_connection on toolyard_links (connection);
create index toolyard_links_by_code on toolyard_links (code) where code is not null;
create index toolyard_links_by_expiry on toolyard_links (expires_at);
