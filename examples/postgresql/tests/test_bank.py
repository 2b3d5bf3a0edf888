from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
from bank import balances, transfer


@pytest.fixture
def connection():
    with closing(psycopg2.connect("")) as connection:
        with connection, connection.cursor() as cursor:
            cursor.execute("DROP TABLE IF EXISTS accounts")
            cursor.execute(Path("schema.sql").read_text())
            cursor.execute("INSERT INTO accounts VALUES ('current', 100), ('savings', 0)")
        yield connection


def test_a_transfer_moves_money(connection):
    transfer(connection, "current", "savings", 30)
    assert balances(connection) == {"current": 70, "savings": 30}


def test_an_overdraft_is_refused_and_moves_nothing(connection):
    with pytest.raises(psycopg2.IntegrityError):
        transfer(connection, "current", "savings", 101)
    assert balances(connection) == {"current": 100, "savings": 0}
