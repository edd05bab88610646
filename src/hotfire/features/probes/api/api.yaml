# The probes of the `api` check. docs/probes.md describes the keys. Those that may harm an engine come last.

- {name: models, path: /v1/models, expect: {has: ["data[].id"]}}
- {name: metrics, path: /metrics, expect: {metrics: true}}

- {name: chat, prompts: [Say hello., Name a colour., Count to three.], expect: {answers: true}}
- {name: chat_stream, prompts: Say hello., body: {stream: true}, expect: {as_unstreamed: true}}
- {name: completion, path: /v1/completions, prompts: The sky is}
- name: completion_stream
  path: /v1/completions
  prompts: The sky is
  body: {stream: true}
  expect: {as_unstreamed: true}
- {name: usage, prompts: Say hello., expect: {has: &usage [usage.prompt_tokens, usage.completion_tokens, usage.total_tokens]}}
- {name: usage_stream, prompts: Say hello., body: {stream: true, stream_options: {include_usage: true}}, expect: {has: *usage}}

# Any answer in Latin letters soon holds one of these.
- {name: stop, prompts: &story Tell a long story., body: {stop: &stops [e, o, a, " t"]}, expect: {lacks: *stops}}
- {name: stop_stream, prompts: *story, body: {stop: *stops, stream: true}, expect: {lacks: *stops}}
- {name: max_tokens, prompts: *story, body: {max_tokens: 2}, expect: {most_tokens: 2}}
# With no max_tokens, an engine that ignores it would go on for long, so it is streamed and left early.
- name: max_completion_tokens
  prompts: *story
  body: {max_completion_tokens: 2, stream: true}
  expect: {most_tokens: 2}
- {name: "n", prompts: Say hello., body: {"n": 2, temperature: 1}, expect: {choices: 2}}
- {name: n_stream, prompts: Say hello., body: {"n": 2, temperature: 1, stream: true}, expect: {choices: 2}}
- {name: seed, prompts: [*story, Invent a word., Name an animal.], body: {seed: 7, temperature: 1}, expect: {repeats: true}}
- {name: logprobs, prompts: Say hello., body: {logprobs: true, top_logprobs: 3}, expect: {top_logprobs: 2}}
- {name: logprobs_stream, prompts: Say hello., body: {logprobs: true, top_logprobs: 3, stream: true}, expect: {top_logprobs: 2}}
- {name: completion_logprobs, path: /v1/completions, prompts: The sky is, body: {logprobs: 3}, expect: {top_logprobs: 2}}

- name: null_fields
  prompts: Say hello.
  body: {stop: null, "n": null, seed: null, top_p: null, logprobs: null, tools: null, response_format: null, stream_options: null}
- name: sampling_fields
  prompts: Say hello.
  body: {temperature: 0.7, top_p: 0.9, presence_penalty: 0.1, frequency_penalty: 0.1, user: hotfire}
- name: content_parts
  body:
    messages:
      - {role: system, content: [{type: text, text: Be brief.}]}
      - {role: user, content: [{type: text, text: Say}, {type: text, text: " hello."}]}
- name: developer_role
  body: {messages: [{role: developer, content: Be brief.}, {role: user, content: Say hello.}]}

# No prompt asks for JSON, so only the server can be why it comes.
- name: json_mode
  prompts: &chatty [Say hello., How is the weather?, Name a colour.]
  body: {response_format: {type: json_object}, max_tokens: 16}
  expect: {json: {type: object}}
- name: json_schema
  prompts: *chatty
  body:
    max_tokens: 40
    response_format:
      type: json_schema
      json_schema:
        name: pick
        strict: true
        schema: &pick {type: object, properties: {zq: {enum: [red, blue], type: string}}, required: [zq], additionalProperties: false}
  expect: {json: *pick}

- name: tool_required
  prompts: &weather ["What is the weather in Oslo?", "Is it warm in Lima?", "Look up the weather for Oslo."]
  body: &required
    max_tokens: 96
    tool_choice: required
    tools: &tools
      - type: function
        function:
          name: weather
          description: The weather in a city
          parameters: &city {type: object, properties: {city: {type: string, enum: [Oslo, Lima]}}, required: [city], additionalProperties: false}
  expect: &call {calls: 1, function: weather, arguments: {type: object, required: [city]}}
- {name: tool_stream, builds_on: tool_required, prompts: *weather, body: {<<: *required, stream: true}, expect: *call}
- name: tool_named
  prompts: *weather
  body: {<<: *required, tool_choice: {type: function, function: {name: weather}}}
  expect: *call
- {name: tool_auto, builds_on: tool_required, prompts: *weather, body: {<<: *required, tool_choice: auto}, expect: *call}
- name: tool_parallel
  builds_on: tool_required
  prompts:
    - What is the weather in Oslo and in Lima? Call the tool once for each.
    - Look up the weather in both Lima and Oslo, in two calls.
    - Compare the weather in Oslo and Lima. Make both calls now.
  body: {<<: *required, max_tokens: 160, parallel_tool_calls: true, stream: true}
  expect: {<<: *call, calls: 2}
# These cities are not among the schema's, so only the server can keep the call within it.
- name: tool_schema
  builds_on: tool_required
  prompts: ["What is the weather in Paris?", "Is it warm in Cairo?", "Look up the weather for Quito."]
  body: *required
  expect: {<<: *call, arguments: *city}
- name: tool_no_arguments
  builds_on: tool_required
  prompts: ["What time is it?", "Look at the clock.", "Is it late?"]
  body:
    <<: *required
    stream: true
    max_tokens: 48
    tools: [{type: function, function: {name: clock, description: The time now, parameters: {type: object, properties: {}}}}]
  expect: {calls: 1, function: clock}
- name: tool_nested
  builds_on: tool_required
  prompts: [Book a trip to Oslo for 2 people., Book a trip to Lima for 1 person., We are 2 and want to go to Lima. Book it.]
  body:
    <<: *required
    stream: true
    tools:
      - type: function
        function:
          name: book
          description: Books a trip
          parameters: &trip
            type: object
            properties: {to: *city, people: {type: integer, enum: [1, 2]}}
            required: [to, people]
            additionalProperties: false
  expect: {calls: 1, function: book, arguments: *trip}
- name: tool_non_ascii
  builds_on: tool_required
  prompts: ["What is the weather in 東京?", "Is it warm in Zürich?", "Look up the weather for Zürich."]
  body:
    <<: *required
    stream: true
    tools:
      - type: function
        function:
          name: weather
          description: The weather in a city
          parameters: &far {<<: *city, properties: {city: {type: string, enum: [Zürich, 東京]}}}
  expect: {<<: *call, arguments: *far}
- {name: tool_none, prompts: "What is the weather in Oslo?", body: {tools: *tools, tool_choice: none}, expect: {calls: 0}}
- name: tool_result
  body:
    tools: *tools
    messages:
      - {role: user, content: "What is the weather in Oslo?"}
      - role: assistant
        content: null
        tool_calls: [{id: call00001, type: function, function: {name: weather, arguments: '{"city": "Oslo"}'}}]
      - {role: tool, tool_call_id: call00001, content: Rain}

- {name: responses, path: /v1/responses, prompts: &short [Say hello., Name a colour., Count to three.], expect: {answers: true}}
- {name: responses_stream, path: /v1/responses, prompts: Say hello., body: {stream: true}, expect: {as_unstreamed: true}}
- name: responses_tool
  path: /v1/responses
  builds_on: tool_required
  prompts: *weather
  body:
    max_output_tokens: 96
    stream: true
    tool_choice: required
    tools: [{type: function, name: weather, description: The weather in a city, parameters: *city}]
  expect: *call
- {name: messages, path: /v1/messages, prompts: *short, expect: {answers: true}}
- {name: messages_stream, path: /v1/messages, prompts: Say hello., body: {stream: true}, expect: {as_unstreamed: true}}
- name: messages_tool
  path: /v1/messages
  builds_on: tool_required
  prompts: *weather
  body:
    max_tokens: 96
    stream: true
    tool_choice: {type: any}
    tools: [{name: weather, description: The weather in a city, input_schema: *city}]
  expect: *call
# Without `done`, the route is only another name for chat completions.
- {name: ollama_chat, path: /api/chat, prompts: *short, expect: {answers: true, has: [done]}}
- name: ollama_chat_stream
  path: /api/chat
  builds_on: ollama_chat
  prompts: Say hello.
  body: {stream: true}
  expect: {as_unstreamed: true}
- name: ollama_tool
  path: /api/chat
  builds_on: ollama_chat
  prompts: *weather
  body: {tools: *tools, options: {temperature: 0, num_predict: 96}}
  expect: *call

- {name: embeddings, path: /v1/embeddings, body: {input: [one, two]}, expect: {items: 2, has: ["data[].embedding"]}}
# The official client asks for this form.
- {name: embeddings_base64, path: /v1/embeddings, body: {input: one, encoding_format: base64}, expect: {has: ["data[].embedding"]}}

# Only a server that does not generate gets these.
- {name: rerank, path: /v1/rerank, body: &ranked {query: one, documents: [one, two, three]}, expect: {has: &scored ["results[].index", "results[].relevance_score"]}}
- {name: rerank_top_n, path: /v1/rerank, builds_on: rerank, body: {<<: *ranked, top_n: 2}, expect: {items: 2, has: *scored}}
- {name: score, path: /v1/score, body: {text_1: one, text_2: [one, two]}, expect: {items: 2, has: ["data[].score"]}}

- {name: unknown_model, prompts: Say hello., body: {model: no-such-model}, expect: {refused: true}}
- {name: no_messages, body: {messages: null}, expect: {refused: true}}
- {name: wrong_type, body: {messages: 7}, expect: {refused: true}}
- {name: long_prompt, prompts: "a ", times: 140000, expect: {refused: true}}
