# A data analyst: SQL into a CSV file, then Python over the file, and a chart.
# The rows stay in the thread's folder and out of the model's context.

sources:
  warehouse: {kind: sql, url: "sqlite://data/sales.db", setup: sales.sql}
  work: {kind: files, root: data/work, per: thread, quota: 64MiB}

toolkits:
  sql: {kind: sql, source: warehouse, export_to: work}
  files: {kind: files, source: work, only: [ls, read_file]}
  python:
    kind: kernel
    source: work
    timeout: 1m
    overflow: work
    max_calls_per_turn: 20
    examples:
      - {args: {code: "import matplotlib"}}
      - {args: {code: "1 / 0"}, error: tool_error}
