# The simulation puts a body of its own in each tool but `task`, and makes the sagas durable.
storage: {lease: 1s}
limits: {thread_wait: 3s, batch_timeout: 20s}
state:
  channels:
    paid: {reducer: sum, default: 0}
routing:
  start: lead
  agents:
    lead:
      prompt: Lead.
      tools: [look, put, pay, pay_twice, refund, wire, scarce, flaky, saga, export, saga_as_job, team]
    helper: {prompt: Help., tools: [pay]}
toolkits:
  team: {kind: subagents, agents: [helper], overrides: {task: {expires: 3s}}}
tools:
  look: {description: Reads., content: Done., params: &params {tag: string}}
  put: {description: Sets., content: Done., params: *params, effect: idempotent, concurrent: false}
  pay: {description: Writes., content: Done., params: *params, effect: write, update: {paid: 1}}
  pay_twice: {description: Makes two nested writes., content: Done., params: *params, uses: [pay]}
  refund: {description: Writes once for all callers., content: Done., params: *params, effect: write, once: {key: one}}
  wire: {description: Waits for a person., content: Done., params: *params, effect: write, approval: {expires: 2s}}
  scarce: {description: Is capped., content: Done., params: *params, effect: write, max_calls_per_thread: 1}
  flaky:
    description: Is refused, and then fails after it has written.
    content: Done.
    params: *params
    effect: write
    retry: {attempts: 4, backoff: 100ms}
    fallback: pay
  saga: {description: Writes before and after a gated call., content: Done., params: *params, uses: [pay, wire]}
  saga_as_job: {description: The same., content: Done., params: *params, uses: [pay, wire], background: true}
  export:
    description: Writes, and becomes a job about half of the time.
    content: Done.
    params: *params
    effect: write
    update: {paid: 1}
    background: {after: 100ms}
