"""Ideas that both engines share: metrics, cluster identity, ids, tables, units and state files."""
