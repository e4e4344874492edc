-- One user's tokens for one source.
create table toolyard_connections (
    key bytea primary key,
    tenant bytea not null,
    user_id bytea not null,
    source bytea not null,
    -- A JSON list.
    scopes bytea not null,
    -- Encrypted, and bound to `key`.
    sealed bytea not null,
    -- Tells which encryption key was used, and nothing of that key.
    sealed_by bytea not null,
    -- Random, and replaced whenever the tokens are.
    revision bigint not null,
    -- No other refresh may start before `held_until`. `refresher` is 0 after one that failed.
    refresher bigint not null,
    held_until bigint not null,
    created_at bigint not null,
    updated_at bigint not null
);
create index toolyard_connections_by_user on toolyard_connections (tenant, user_id, source);
create index toolyard_connections_by_source on toolyard_connections (source, created_at);

-- A link that leads to a user's consent. `key` is the hash of its token.
create table toolyard_links (
    key bytea primary key,
    connection bytea not null,
    -- The space of the user whom it is for.
    owner bytea not null,
    -- Of a call that waits for it.
    batch text collate "C",
    signal bytea,
    -- open, used, or granted and not yet confirmed.
    stage text not null,
    -- Granted: the hash of the code that confirms it.
    code bytea,
    sealed bytea,
    expires_at bigint not null
);
create index toolyard_links_by_connection on toolyard_links (connection);
create index toolyard_links_by_code on toolyard_links (code) where code is not null;
create index toolyard_links_by_expiry on toolyard_links (expires_at);
