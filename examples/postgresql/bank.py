"""Accounts in PostgreSQL."""


def balances(connection):
    with connection, connection.cursor() as cursor:
        cursor.execute("SELECT name, cents FROM accounts")
        return dict(cursor.fetchall())


def transfer(connection, payer, payee, cents):
    with connection, connection.cursor() as cursor:
        cursor.execute("UPDATE accounts SET cents = cents + %s WHERE name = %s", (cents, payee))
        cursor.execute("UPDATE accounts SET cents = cents - %s WHERE name = %s", (cents, payer))
