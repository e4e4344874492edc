# What scripts/smoke-compose serves after it has tried the starter config.

state:
  channels:
    count: {reducer: sum, default: 0}

sources:
  work: {kind: files, root: /data/work, per: thread}

toolkits:
  shell: {kind: shell, source: work}

tools:
  count:
    description: Add one to the thread's count, slowly enough to be interrupted.
    script: |
      await rt.sleep(100)
      return rt.result({content: "counted", update: {count: 1}})

  double:
    description: Double a number in Python.
    params: {n: integer}
    command:
      run: [python3, -c, "import json; print(2 * json.loads(input())['args']['n'])"]
