# Three agents share one conversation. README.md says how it passes between them.

state:
  channels:
    reports: {reducer: append, default: []}

sources:
  customers: {kind: sql, url: "sqlite://data/customers.db", setup: customers.sql}

routing:
  start: greeting
  agents:
    greeting:
      prompt: >-
        You answer the phone at a broadband company. Greet the customer and find out what they need.
        Redirect them to open an account or to report a problem, and do neither yourself.
        {% if state.account is defined %}You are speaking with {{ state.account.name }},
        who holds account {{ state.account.number }}.{% endif %}
      tools: [redirect]
    signup:
      prompt: >-
        You open accounts. Ask for the customer's name, email address and plan, one at a time.
        Then call sign_up, and tell them their account number.
      tools: [sign_up, hand_back]
    report:
      prompt: >-
        You take reports of problems. Find out what is wrong, call file_report, and confirm it.
        Reports taken in this conversation: {{ state.reports | length }}.
      tools: [file_report, hand_back]

tools:
  # `goto` changes the speaker at once, and for the messages that follow.
  redirect:
    description: Hand the customer to the colleague who can help them.
    params:
      agent:
        type: string
        enum: [signup, report]
        description: "`signup` opens accounts, and `report` takes problems and complaints."
    content: You are now the {{ args.agent }} agent.
    goto: "{{ args.agent }}"
    examples:
      - {args: {agent: signup}, result: You are now the signup agent.}
      - {args: {agent: billing}, error: invalid_arguments}

  hand_back:
    description: Return the customer to the greeter, when they want something that you cannot do.
    content: You are now the greeting agent.
    goto: greeting
    examples:
      - {args: {}, result: You are now the greeting agent.}

  # Writing `current_route` without a `goto` lets this agent give the confirmation itself.
  sign_up:
    description: Open an account, once the customer has given all three details.
    params:
      name: {type: string, minLength: 1, maxLength: 100, normalize: [trim], description: Their full name.}
      email: {type: string, format: email, normalize: [trim, lower], description: Their email address.}
      plan: {type: string, enum: [basic, fibre], description: The plan that they chose.}
    effect: write
    max_calls_per_thread: 3
    sql:
      source: customers
      query: insert into accounts (name, email, plan) values (:name, :email, :plan) returning id
      returns: one
    content: Opened account {{ result.id }} on the {{ args.plan }} plan.
    update:
      account: {number: "{{ result.id }}", name: "{{ args.name }}"}
      current_route: greeting
    examples:
      - args: {name: Mina Okafor, email: mina@example.com, plan: fibre}
      - {args: {name: Mina Okafor, email: not given, plan: fibre}, error: invalid_arguments}

  file_report:
    description: Record one problem that the customer has described.
    params:
      topic: {type: string, enum: [outage, billing, other], description: What it is about.}
      summary: {type: string, minLength: 5, maxLength: 500, description: "What is wrong, in a sentence."}
    content: The report is filed.
    update:
      reports: [{topic: "{{ args.topic }}", summary: "{{ args.summary }}"}]
      current_route: greeting
    examples:
      - {args: {topic: outage, summary: No connection since noon.}, result: The report is filed.}
      - {args: {topic: outage, summary: ""}, error: invalid_arguments}
