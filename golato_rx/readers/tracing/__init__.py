"""Events as OpenTelemetry spans. This folder is imported only once the application has set a tracer provider.

`operator` subscribes to a run, and gives its events to a `recorder`. That opens and ends the spans, under the context
that `parents` gives. `attributes` makes what spans always hold, and `content` what they hold only on request.
"""
