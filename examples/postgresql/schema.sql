CREATE TABLE accounts (
    name text PRIMARY KEY,
    cents bigint NOT NULL
);
