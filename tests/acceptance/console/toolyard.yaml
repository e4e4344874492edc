# The tools that the console's tests use.
state:
  channels:
    paid: {reducer: append, default: []}
    profile: {reducer: merge, default: {}}

sources:
  work: {kind: files, root: data/work, per: thread}

toolkits:
  files: {kind: files, source: work, only: [read_file, write_file]}

tools:
  add:
    description: Add two integers.
    params: {a: integer, b: {type: integer, maximum: 100, description: The second one.}}
    script: return args.a + args.b
    tags: [arithmetic]

  book:
    description: Give back its arguments, which are of every kind.
    params:
      guest: string
      nights: {type: integer, default: 1}
      room: {type: string, enum: [single, double]}
      breakfast: {type: boolean, required: false}
      extras: {type: array, items: string, required: false}
      note: {type: string, required: false}
    content: "{{ args }}"

  echo:
    description: Repeat <b>some</b> text.
    params: {text: string}
    content: "{{ args.text }}"
    artifact: {copy: "{{ args.text }}"}
    update: {profile: {said: "{{ args.text }}"}}

  whoami:
    description: Name the caller.
    content: "{{ context.user_id }}"

  nap:
    description: Pause, one call after another.
    concurrent: false
    script: await rt.sleep(150); return "rested"

  explode:
    description: Fail the whole request.
    script: throw new ToolError("the boiler burst")
    on_error: raise

  pay:
    description: Pay an account.
    params:
      account: integer
      amount: {type: integer, maximum: 1000}
      memo: {type: string, nullable: true, required: false}
    approval: true
    content: "Paid {{ args.amount }} to {{ args.account }}."
    update: {paid: ["{{ args }}"]}
