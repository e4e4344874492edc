# A data analyst: SQL into a CSV file, Python over the file, then a chart.
# The rows stay in the thread's folder and out of the model's context.

state:
  channels:
    charts: {reducer: union, default: []}

sources:
  warehouse: {kind: sql, url: "sqlite://data/sales.db", setup: sales.sql}
  work: {kind: files, root: data/work, per: thread, quota: 64MiB}

toolkits:
  sql: {kind: sql, source: warehouse, export_to: work}
  files: {kind: files, source: work, only: [ls, read_file]}

tools:
  run_python:
    description: >-
      Run Python in the working folder and get what it prints. It has the standard library and no
      network. Use it on files that sql_query saved.
    params:
      code: {type: string, minLength: 1, maxLength: 20000, description: The program.}
    command: {run: [python3, -I, tools/run_python.py], source: work}
    max_calls_per_turn: 20
    examples:
      - {args: {code: "import statistics; print(statistics.median([1, 9, 4]))"}, result: 4}
      - {args: {code: "1 / 0"}, error: tool_error}

  bar_chart:
    description: Draw a bar chart from two columns of a CSV file, and save it beside the file as SVG.
    params:
      csv: {type: string, pattern: '^[\w-]+\.csv$', description: A CSV file with a header row.}
      label: {type: string, maxLength: 100, description: The column that names each bar.}
      value: {type: string, maxLength: 100, description: The column of numbers.}
      title: {type: string, maxLength: 60, description: The heading of the chart.}
    command: {run: [python3, -I, tools/bar_chart.py], source: work}
    content: "Drew {{ result.bars }} bars in {{ result.path }}."
    update: {charts: ["{{ result.path }}"]}
    max_calls_per_turn: 5
    examples:
      - {args: {csv: missing.csv, label: region, value: revenue, title: Revenue}, error: tool_error}
