"""Optional adapters, one to a folder. None uses another, and importing `golato_rx` loads none of them.

`ai_sdk` serves runs and chats to a browser's `useChat`. `mcp` makes tools of those of an MCP server. `otel` traces runs
with OpenTelemetry. `ray` runs a job over a Ray dataset.
"""
