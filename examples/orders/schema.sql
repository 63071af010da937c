CREATE TABLE orders (
    id           TEXT PRIMARY KEY,
    amount_minor BIGINT NOT NULL,
    currency     TEXT NOT NULL,
    status       TEXT NOT NULL DEFAULT 'open'
);

-- No constraint here stops a payment from being booked twice. The inbox does.
CREATE TABLE payments (
    order_id     TEXT NOT NULL REFERENCES orders,
    payment_id   TEXT NOT NULL,
    amount_minor BIGINT NOT NULL
);
