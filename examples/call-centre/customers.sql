create table accounts (
    id integer primary key,
    name text not null,
    email text not null,
    plan text not null
);
