"""An error is printed and kept in the ledger, so it names the cause and quotes no row."""

import pytest

from dpone_impact_dagster.targets import SqlError

SECRETS = ("ana", "4111", "987654321", "brien")
ROW = "VALUES ('ana@example.com', 'o''brien \"4111\" x', 987654321987)"
FAILURES = {
    "postgres": {
        "INSERT INTO users SELECT * FROM users": 'unique constraint "users_email_key"',
        "SELECT card::bigint FROM users": "invalid input syntax for type bigint",
        "SELECT n::text::int FROM users": "out of range for type integer",
        "SELECT email::json FROM users": "type json",
        "SELECT email::date FROM users": "type date",
        "SELECT to_date(email, 'YYYY') FROM users": "invalid value",
        "SELECT email::regclass FROM users": "does not exist",
        "UPDATE users SET n = NULL": 'column "n"',
        "DO $$ BEGIN RAISE 'odd user %', (SELECT email FROM users); END $$": "odd user",
        "SELECT refuse(email) FROM users": "refuse raised: no entry for",
        "SELECT absent FROM users": '"absent" does not exist',
    },
    "duckdb": {
        "INSERT INTO users SELECT * FROM users": "violates unique constraint",
        "SELECT card::bigint FROM users": "Could not convert string",
        "SELECT n::int FROM users": "out of range",
        "SELECT n * n FROM users": "Overflow in multiplication",
        "SELECT email::json FROM users": "Malformed JSON",
        "SELECT strptime(email, '%Y') FROM users": "Could not parse",
        "SELECT error(email) FROM users": "Invalid Input",
        "UPDATE users SET n = NULL": "users.n",
        "SELECT absent FROM users": '"absent" not found',
    },
    "clickhouse": {
        "SELECT toInt64(card) FROM users": "Cannot parse string",
        "SELECT toUUID(email) FROM users": "CANNOT_PARSE_UUID",
        "SELECT toIPv4(email) FROM users": "Cannot parse IPv4",
        "SELECT CAST(email AS Enum8('x' = 1)) FROM users": "UNKNOWN_ELEMENT_OF_ENUM",
        "SELECT accurateCast(n, 'Int8') FROM users": "CANNOT_CONVERT_TYPE",
        "INSERT INTO users SELECT email, card, -n FROM users": "VIOLATED_CONSTRAINT",
        "SELECT absent FROM users": "absent",
        "ALTER TABLE users UPDATE n = toInt64(card) WHERE 1": "Cannot parse string",
    },
}
SETUP = {
    "postgres": [
        "CREATE TABLE users (email text UNIQUE, card text, n bigint NOT NULL)",
        "CREATE FUNCTION refuse(who text) RETURNS int LANGUAGE plpgsql"
        " AS $$ BEGIN RAISE 'no entry for %', who; END $$",
    ],
    "duckdb": ["CREATE TABLE users (email text UNIQUE, card text, n bigint NOT NULL)"],
    "clickhouse": [
        "CREATE TABLE users (email String, card String, n Int64, CONSTRAINT c CHECK n > 0)"
        " ENGINE = MergeTree ORDER BY email"
    ],
}


def test_an_error_names_its_cause_and_no_value(any_db):
    with any_db.open() as target:
        for sql in (*SETUP[any_db.engine], f"INSERT INTO users {ROW}"):
            target.execute(sql)
        for sql, cause in FAILURES[any_db.engine].items():
            with pytest.raises(SqlError) as caught:
                target.execute(sql)
            assert cause in str(caught.value)
            assert not [secret for secret in SECRETS if secret in str(caught.value)]
