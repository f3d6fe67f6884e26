"""What the reader refuses. Each limit is far above real use."""

MAX_LINE_BYTES = 4 << 20
MAX_COLUMNS = 100_000
MAX_TITLE_LINES = 1_000
MAX_MAGNITUDE = 1e150  # sums of squares stay finite
MAX_WORKBOOK_BYTES = 2 << 30  # unzipped
MAX_SHEET_CELLS = 100_000_000  # from A1 to the last row and column with a value
