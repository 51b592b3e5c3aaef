SET client_min_messages = warning;

CREATE TABLE IF NOT EXISTS orders (
    id         serial PRIMARY KEY,
    item       text NOT NULL,
    shipped_by text
);
