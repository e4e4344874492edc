routing:
  start: lead
  agents:
    lead:
      prompt: >
        You plan team trips. Give the travel and the lodging to your two agents in one turn, so that they work
        at the same time. Tell each the city and the number of people. Then sum up their answers for the user.
      tools: [team]
    travel:
      description: Finds trains.
      prompt: Find the best train for the task, and answer with it in one sentence.
      tools: [find_trains]
    lodging:
      description: Books a hotel, after asking the user which.
      prompt: Book a hotel for the task, and answer with the booking in one sentence.
      tools: [arrange_hotel]

toolkits:
  team: {kind: subagents, agents: [travel, lodging]}

tools:
  find_trains:
    description: List the morning's trains to a city.
    params: {city: string}
    content: "To {{ args.city }}: 07:04 with one change, for 39 EUR; 08:31 direct, for 54 EUR."

  arrange_hotel:
    description: Ask the user to pick a hotel, and book it.
    params: {city: string, people: integer}
    durable: true
    uses: [list_hotels, book_hotel]
    script: |
      const hotels = await rt.call("list_hotels", {city: args.city})
      const hotel = await rt.ask({message: `Which hotel in ${args.city}?`, schema: {enum: hotels}})
      return rt.call("book_hotel", {hotel, people: args.people})

  list_hotels:
    description: List the hotels that have rooms.
    params: {city: string}
    hidden: true
    script: return ["Station Inn", "Riverside"]

  book_hotel:
    description: Book rooms.
    params: {hotel: string, people: integer}
    hidden: true
    approval: {summary: "Book {{ args.people }} rooms at the {{ args.hotel }}?"}
    uses: [store]
    script: |
      await rt.store.put(["bookings"], rt.callId, args)
      return `Booked ${args.people} rooms at the ${args.hotel}.`
