"""A connection through ADBC. Its DB-API layer is left out, because that imports pandas."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from densetide.core.errors import import_extra
from densetide.warehouse.database import STAGE, Database, DriverError
from densetide.warehouse.names import Relation


class AdbcDatabase(Database):
    def __init__(self, driver: str, uri: str) -> None:
        self._adbc = import_extra("adbc_driver_manager", "warehouse")
        connect = import_extra(driver, "warehouse").connect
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

    def _ingest(self, rows: pa.Table, **options: str) -> None:
        with self._statement() as statement:
            statement.set_options(**{f"adbc.ingest.{name}": value for name, value in options.items()})
            statement.bind_stream(rows.__arrow_c_stream__())
            statement.execute_update()

    def append(self, relation: Relation, rows: pa.Table) -> None:
        self._ingest(rows, target_table=relation.name, mode="adbc.ingest.mode.append", **self._home(relation))

    def _home(self, relation: Relation) -> dict[str, str]:
        return {"target_db_schema": relation.schema}

    @contextmanager
    def staged(self, rows: pa.Table) -> Iterator[None]:
        self._ingest(rows, target_table=STAGE, temporary="true")
        self.execute(f"ANALYZE {STAGE}")  # so that a few rows are joined by index
        yield
        self.execute(f"DROP TABLE {STAGE}")

    def close(self) -> None:
        with self._plain_errors():
            self._connection.close()
            self._database.close()
