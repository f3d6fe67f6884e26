"""A connection through ADBC. Its DB-API layer is left out, because that imports pandas."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import pyarrow as pa

from densetide.core.errors import import_extra
from densetide.warehouse.database import STAGE, Database, DriverError
from densetide.warehouse.names import Relation


class Connection(Protocol):
    """A driver, in this process or in another. Each method may raise DriverError."""

    def execute(self, sql: str) -> None: ...

    def query(self, sql: str) -> pa.Table: ...

    def ingest(self, options: dict[str, str], rows: pa.Table) -> None: ...

    def close(self) -> None: ...


class Driver:
    def __init__(self, module: str, uri: str) -> None:
        self._adbc = import_extra("adbc_driver_manager", "warehouse")
        connect = import_extra(module, "warehouse").connect
        with self._plain_errors():
            self._database = connect(uri)
            self._connection = self._adbc.AdbcConnection(self._database)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """A failure while rows stream in comes from Arrow, not from the driver."""
        try:
            yield
        except (self._adbc.Error, pa.ArrowException, OSError) as error:
            raise DriverError(str(error)) from None

    @contextmanager
    def _statement(self) -> Iterator[Any]:
        with self._plain_errors(), self._adbc.AdbcStatement(self._connection) as statement:
            yield statement

    def execute(self, sql: str) -> None:
        with self._statement() as statement:
            statement.set_sql_query(sql)
            statement.execute_update()

    def query(self, sql: str) -> pa.Table:
        with self._statement() as statement:
            statement.set_sql_query(sql)
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                return reader.read_all()

    def ingest(self, options: dict[str, str], rows: pa.Table) -> None:
        with self._statement() as statement:
            statement.set_options(**{f"adbc.ingest.{name}": value for name, value in options.items()})
            statement.bind_stream(rows.__arrow_c_stream__())
            statement.execute_update()

    def close(self) -> None:
        with self._plain_errors():
            self._connection.close()
            self._database.close()


class AdbcDatabase(Database):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, sql: str) -> None:
        self._connection.execute(sql)

    def query(self, sql: str) -> pa.Table:
        return self._connection.query(sql)

    def append(self, relation: Relation, rows: pa.Table) -> None:
        options = {"target_table": relation.name, "mode": "adbc.ingest.mode.append"}
        self._connection.ingest(options | self._home(relation), rows)

    def _home(self, relation: Relation) -> dict[str, str]:
        return {"target_db_schema": relation.schema}

    @contextmanager
    def staged(self, rows: pa.Table) -> Iterator[None]:
        self._connection.ingest({"target_table": STAGE, "temporary": "true"}, rows)
        self.execute(f"ANALYZE {STAGE}")  # so that a few rows are joined by index
        yield
        self.execute(f"DROP TABLE {STAGE}")

    def close(self) -> None:
        self._connection.close()
