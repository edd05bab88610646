# How an engine joins something that production shares: a cluster, a KV store, discovery or tracing.
# A test engine is given none of it. Each is a pattern for a whole name; `_` and `-` are alike in a flag.
flags: >-
  --(kv|ec)-(transfer|events)-config|--(model-share|weight-transfer|modelexpress)-config|--tool-server
  |--data-parallel-(address|rpc-port)|-dp[ap]|--(dist|nccl)-init-addr|--master-(addr|port)
  |--otlp-[\w-]+|--collect-detailed-traces|--enable-trace|--ngrok[\w-]*
  |--hicache-storage-backend[\w-]*|--enable-(lmcache|flexkv|mm-global-cache)|--(lmcache|flexkv)-config-file
  |--load-publish-endpoint|--encoder-(register-)?urls|--remote-instance-weight-loader-[\w-]+
  |--proxy-url|--metadata-server-config-file|--disagg-cluster-uri|--report-addr|--mcp-servers-(config|json)
variables: >-
  RAY_(ADDRESS|REDIS_\w+|NAMESPACE)|VLLM_(HOST_IP|DP_MASTER_\w+|\w+_SIDE_CHANNEL_\w+|MOONCAKE_\w+)|MASTER_(ADDR|PORT)
  |LMDEPLOY_((DP|DIST)_MASTER|DIST_INIT|RAY_EXTERNAL)_\w+|LMCACHE_(CONFIG_FILE|\w*(URLS?|REMOTE|P2P|CONTROLLER)\w*)
  |MOONCAKE_\w+|FLEXKV_\w+|SGLANG_HICACHE_\w+_CONFIG_PATH|ETCD_\w+|NATS_\w+|CONSUL_\w+|DYN_\w+
  |OTEL_\w+|OTLP_\w+|NGROK\w*|JAEGER_\w+|SENTRY_DSN|DD_(AGENT_HOST|TRACE_AGENT_URL)|LLAMA_ARG_MCP_SERVERS_\w+
# Whatever its name, a flag or a variable with an address of such a service.
values: '\b(ray|rediss?|valkey|etcd|nats|kafka|amqps?|consul|lm|mooncakestore|infinistore|zmq|grpcs?)://'
# A connector that stays inside the engine's own process, which changes its memory and is kept.
local: '^(?!.*(Tiering|FSOffloading|MultiConnector)).*"(SimpleCPUOffload|Offloading|HiSparse)Connector"'
# Those of the flags that take several values.
with_lists: [--collect-detailed-traces, --encoder-urls, --encoder-register-urls]
